package stack

// Declarations are what a project's files define, whatever their profiles. They bound what a removal may delete.
type Declarations struct {
	Services []string `json:"services,omitempty"`
	// Volumes holds the real names of the files' own volumes, and External those of the ones that they borrow.
	Volumes  []string `json:"volumes,omitempty"`
	External []string `json:"external,omitempty"`
	// Variable holds the keys of the own volumes whose names come from variables, and so can differ between shells.
	Variable []string `json:"variable,omitempty"`
	// Mounts holds the real names of the named volumes that each service mounts.
	Mounts map[string][]string `json:"mounts,omitempty"`
	// Images holds those that a service may have on the engine without ever having run, from `build` or `pull`.
	Images map[string]DeclaredImage `json:"images,omitempty"`
}

// DeclaredImage is a service's image. Unnamed is set where its name is made from the service's.
type DeclaredImage struct {
	Name    string `json:"name"`
	Unnamed bool   `json:"unnamed,omitempty"`
}

// Provenance is what the last `up` of a service knew of it. It is kept for as long as the service may have data.
type Provenance struct {
	// Project has no folder on a cluster, whose users each have their own checkout. Its paths are then relative.
	Project Project `json:"project"`
	// Volumes maps the keys of the named volumes that it mounted to their real names, without the external ones.
	Volumes map[string]string `json:"volumes,omitempty"`
	// Servers lists the types of built-in resource that it has been, each with data of its own.
	Servers []string `json:"servers,omitempty"`
}

// OwnVolumes is the Volumes of the service's Provenance.
func (s *Service) OwnVolumes() map[string]string {
	own := map[string]string{}
	for key, volume := range s.Volumes {
		if !volume.External {
			own[key] = volume.Name
		}
	}
	return own
}
