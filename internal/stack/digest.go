package stack

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"

	"github.com/compose-spec/compose-go/v2/types"
)

// digestVersion prefixes every digest. Changing what a digest covers would recreate running instances.
const digestVersion = "1:"

// Digest identifies what an instance of the service is made from. Two specs with one digest need no restart
// to get from one to the other.
func (s *Service) Digest() string { return DigestOf(s.essence()) }

// DigestOf hashes any value of the model in tutti's encoding.
func DigestOf(value any) string {
	// The tree holds only strings, numbers, booleans, lists and objects, which always marshal.
	data, _ := json.Marshal(encode(reflect.ValueOf(value)))
	sum := sha256.Sum256(data)
	return digestVersion + hex.EncodeToString(sum[:16])
}

// essence strips the settings that steer tutti and never reach an instance.
func (s *Service) essence() Service {
	if s.Kind() == Resource {
		return s.providerEssence()
	}
	if r := s.Rendering; r != nil {
		return Service{Name: s.Name, Supplied: s.Supplied, Rendering: &Rendering{Objects: r.Objects, Salt: r.Salt}}
	}
	e := Service{Name: s.Name, AppFiles: s.AppFiles, Tutti: Extension{Process: s.Tutti.Process, Ready: s.Tutti.Ready, Lazy: s.Tutti.Lazy}}
	e.Tutti.Endpoints = make(map[string]Endpoint, len(s.Tutti.Endpoints))
	for name, endpoint := range s.Tutti.Endpoints {
		port := endpoint.ContainerPort()
		if s.Kind() == Process {
			port = endpoint.FixedHostPort()
		}
		e.Tutti.Endpoints[name] = Endpoint{Port: port, PortEnv: endpoint.PortEnv}
	}

	c, deploy := s.Compose, Value(s.Compose.Deploy)
	c.Environment = s.Variables()
	if s.Kind() == Process {
		e.Compose.Environment, e.Compose.HealthCheck, e.Compose.Logging = c.Environment, c.HealthCheck, c.Logging
		e.Compose.StopSignal, e.Compose.StopGracePeriod = c.StopSignal, c.StopGracePeriod
		e.Compose.ContainerName, e.Compose.Restart = c.ContainerName, c.Restart
		e.Compose.PreStart, e.Compose.PostStart = c.PreStart, c.PostStart
		e.Compose.Tty, e.Compose.StdinOpen = c.Tty, c.StdinOpen
		deploy.Resources = types.Resources{}
	} else {
		c.Build, c.Develop, c.DependsOn, c.Profiles, c.Scale, c.Attach = nil, nil, nil, nil, nil, nil
		c.PullPolicy, c.PullRefreshAfter, c.EnvFiles, c.LabelFiles = "", "", nil, nil
		e.Compose, e.Networks, e.Image, e.ImageID, e.Relayed = c, s.Networks, s.Image, s.ImageID, s.Relayed
		e.Published = s.Published
		e.MountedImages, e.Volumes = s.MountedImages, make(map[string]types.VolumeConfig, len(s.Volumes))
		for key, volume := range s.Volumes {
			e.Volumes[key] = types.VolumeConfig{Name: volume.Name}
		}
		for _, file := range s.Files {
			file.Content = ""
			e.Files = append(e.Files, file)
		}
	}
	e.Compose.Deploy = nil
	if kept := (types.DeployConfig{Resources: deploy.Resources, RestartPolicy: deploy.RestartPolicy}); !omitted("", reflect.ValueOf(kept)) {
		e.Compose.Deploy = &kept
	}
	return e
}
