"""The routes that editors ask for fills."""
