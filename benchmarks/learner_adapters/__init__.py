"""The tools that `learner_peers.py` compares with hpcuq, one module each."""
