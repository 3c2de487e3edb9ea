"""Runs commands, scripts and functions in other processes."""

import inspect
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run(*command, env=None, cwd=None):
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | (env or {}),
        cwd=cwd,
    )


def output_of(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_output(script, **options):
    return output_of(sys.executable, "-c", textwrap.dedent(script), **options)


def finding_modules_of(function):
    """The statement that lets a script import the module that defines `function`, and `support`."""
    folders = [str(Path(inspect.getfile(function)).parent), str(Path(__file__).parents[1])]
    return f"import sys; sys.path[:0] = {folders!r}"


def in_fresh_process(function, *arguments, **options):
    """Calls a test module's function in a new interpreter. Its result comes back as JSON."""
    script = f"""
        import json
        {finding_modules_of(function)}
        from {function.__module__} import {function.__name__} as function
        print(json.dumps(function(*{arguments!r})))
    """
    return json.loads(python_output(script, **options))
