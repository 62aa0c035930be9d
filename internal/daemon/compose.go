package daemon

import "tutti/internal/target/local/docker"

// ComposeVersion is the release of Compose that tutti matches.
const ComposeVersion = docker.ComposeVersion
