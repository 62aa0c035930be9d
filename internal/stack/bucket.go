package stack

// CloudName says where buckets are kept.
type CloudName string

// The clouds. With NoCloud, or none, a bucket has a server of its own.
const (
	NoCloud CloudName = "local"
	AWS     CloudName = "aws"
	GCP     CloudName = "gcp"
)

// CloudSettings are what both a bucket's options and a target can say of where it goes. What is empty is left to
// the user's own configuration.
type CloudSettings struct {
	Cloud  CloudName `json:"cloud,omitempty"`
	Region string    `json:"region,omitempty"`
	// Profile is for AWS, and Project for Google Cloud.
	Profile string `json:"profile,omitempty"`
	Project string `json:"project,omitempty"`
}

// Bucket is a resource of the built-in type of that name.
type Bucket struct {
	// Name is empty where it depends on the cloud account.
	Name  string        `json:"name,omitempty"`
	Where CloudSettings `json:"where"`
}

// IsCloudBucket reports whether the service is a bucket in the user's own account.
func (s *Service) IsCloudBucket() bool { return s != nil && Value(s.Provider).Kind == Cloud }
