package cli

import "github.com/spf13/cobra"

// Commands returns the tree of commands, for writing manual pages and completions from. They cannot be run.
func Commands() *cobra.Command { return new(app).rootCommand() }
