"""One module for each subcommand, named for it, with a function `command`."""
