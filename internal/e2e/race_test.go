//go:build race

package e2e

import (
	"os"
	"strings"
)

func init() { buildFlags = append(strings.Fields(os.Getenv("TUTTI_RACE_FLAGS")), "-race") }
