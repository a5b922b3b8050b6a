"""The DVC stages: what each reads and writes, and the driver and store behind the heavy ones."""
