"""What benchmarks of several folders share, and tests borrow. Nothing here is a command.

The harness that runs and resumes an experiment, tables with intervals, a runner for generated
programs, and inputs and models that need no download.
"""
