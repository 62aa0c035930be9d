// Command tutti runs a Compose file as host processes and containers.
package main

import (
	"os"

	"tutti/internal/cli"
	_ "tutti/internal/startup"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
