"""The process in which a Python model runs, so that a crash or a hang ends one call and not the job.

    job (client.py) ── fork server (server.py) ── worker (main.py) ── the model's own subprocesses

The server is single-threaded and never runs the model. It can therefore replace a worker at any time, whatever the
job's threads are doing, and it kills all processes below it when the job ends. `start_method.py` decides how it starts.
"""
