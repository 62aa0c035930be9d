package cli

import (
	"github.com/spf13/cobra"

	"tutti/internal/core"
)

func (a *app) pauseCommand() *cobra.Command {
	request := &core.Request{Kind: core.Pause}
	command := a.changeCommand(&cobra.Command{
		Use:   "pause [SERVICE...]",
		Short: "Freeze running instances",
		Long: `Freeze every process of a container, or all that a host process has started. They keep their memory and ports.
unpause, start and up let them go on.`,
		Example: "  tutti pause\n  tutti pause --index 2 worker",
	}, request, a.justPerform)
	indexFlag(command.Flags(), &request.Index)
	return command
}

func (a *app) unpauseCommand() *cobra.Command {
	request := &core.Request{Kind: core.Unpause}
	command := a.changeCommand(&cobra.Command{
		Use:     "unpause [SERVICE...]",
		Short:   "Let paused instances go on",
		Example: "  tutti unpause\n  tutti unpause db",
	}, request, a.justPerform)
	indexFlag(command.Flags(), &request.Index)
	return command
}
