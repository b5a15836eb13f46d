"""The command line, the server with its playground, and batch jobs."""
