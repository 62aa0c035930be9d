package docker

import "testing"

// A build argument that steers goes on the command line, and any other in the environment, where no one sees it.
func TestWhichBuildArgumentsSteer(t *testing.T) {
	for key, want := range map[string]bool{
		"PATH": true, "https_proxy": true, "GIT_SSH_COMMAND": true, "GIT_CONFIG_KEY_0": true, "GIT_ASKPASS": true, "BASH_ENV": true, "PYTHONPATH": true,
		"GIT_TOKEN": false, "SSH_PRIVATE_KEY": false, "VERSION": false,
	} {
		if steersDocker(key) != want {
			t.Errorf("%s: want %v", key, want)
		}
	}
}
