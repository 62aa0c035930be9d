package stack

// Vitals is what tutti has found out about an instance, beyond what its runtime says.
type Vitals struct{}

// IsServer reports whether the service shows that it is meant to go on running.
func (s *Service) IsServer() bool {
	return !s.IsJob() && (s.Provider != nil || len(s.Tutti.Endpoints)+len(s.Compose.Ports) > 0 || s.Checks().Any())
}
