"""The typed data that the stages of a job pass on, and that `hpcuq.io` stores. No numerics and no file access."""
