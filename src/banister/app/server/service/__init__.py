"""What happens around every request: access, admission, compiling, threads and metrics."""
