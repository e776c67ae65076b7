"""Studies that exercise every kind of fingerprint component. Their bytes are hashed, so never edit these texts."""

COMMON_KEYS = """\
[parameters]
gain = { prior = "normal", mean = 1.0, sd = 0.5, lower = 0.0 }
rate = { prior = "loguniform", lower = 0.1, upper = 10.0 }
order = { fixed = 2 }

[data]
file = "data.csv"
outputs = ["y", "peak"]
experiment = "test"
time = "t"

[noise]
sd = 0.1
systematic_sd = { prior = "gamma", shape = 2.0, scale = 0.5 }

[model]
"""

MODEL_KEYS = {
    "python": 'python = "model.py:predict"\ndepends = ["tables"]\n',
    "versioned": 'python = "model.py:predict"\nversion = "1.2"\n',
    "offline": "offline = true\n",
    "external": """\
command = [["./solver.py", "{{ test }}.inp"], ["./solver.py", "--order={{ order }}"]]
templates = ["{{ test }}.inp", "control.inp"]
stdin = "control.inp"
copy = ["tables"]
link = ["mesh.dat"]
environment = { POWER = "{{ power }}" }

[model.success]
marker = "END"
status = [0, 4]

[model.outputs]
y = { file = "out.txt", time_column = 1, column = 2, scale = 2.0 }
peak = { python = "reader.py:read_peak" }
""",
}

FILES = {
    "data.csv": "test,t,power,y,peak\nA,1,3,0.5,2.0\nA,2,3,0.7,\nB,1,4.5,0.9,2.5\nB,3,4.5,1.1,\n",
    "model.py": "import pinned_helper\n\ndef predict(parameters, conditions):\n    return {}\n",
    "pinned_helper.py": "FACTOR = 2\n",
    "solver.py": "#!/usr/bin/env python3\nimport pinned_helper\n",
    "reader.py": "def read_peak(directory):\n    return 1.0\n",
    "A.inp": "gain {{ gain }} rate {{ rate }}\n",
    "B.inp": "gain {{ gain }} until {{ t | max }}\n",
    "control.inp": "power {{ power }}\n",
    "mesh.dat": "1 2 3\n",
    "tables/steam.dat": "100 2676\n",
}


def write_pinned_study(directory, model_kind):
    """Write the study with one of `MODEL_KEYS`, and return the path of its file."""
    (directory / "tables").mkdir()
    for name, text in FILES.items():
        (directory / name).write_text(text)
    (directory / "solver.py").chmod(0o755)
    (directory / "study.toml").write_text(COMMON_KEYS + MODEL_KEYS[model_kind])
    return directory / "study.toml"
