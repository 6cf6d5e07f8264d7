"""Run the real `run` steps of a workflow or composite action, the way GitHub's runner does."""

import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.ministack import ROOT


def load(path):
    return yaml.safe_load((ROOT / ".github" / path).read_text())


def evaluate(expression, context):
    """Enough of GitHub's language for these files: names, 'literals' and `||`."""
    for term in map(str.strip, expression.split("||")):
        assert re.fullmatch(r"'[^']*'|[\w.-]+", term), f"cannot evaluate {expression!r}"
        if value := term.strip("'") if term.startswith("'") else context.get(term):
            return value
    return ""


def expand(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: evaluate(match[1], context), str(text))


def read_outputs(text):
    outputs, lines = {}, iter(text.split("\n"))
    for line in filter(None, lines):
        name, mark, rest = re.fullmatch(r"([\w-]+)(=|<<)(.*)", line).groups()
        outputs[name] = rest if mark == "=" else "\n".join(iter(lines.__next__, rest))
    return outputs


@dataclass
class Result:
    context: dict
    status: int = 0
    log: str = ""
    summary: str = ""
    used: list = field(default_factory=list)

    def outputs(self, step):
        prefix = f"steps.{step}.outputs."
        return {k.removeprefix(prefix): v for k, v in self.context.items() if k.startswith(prefix)}

    def commands(self):
        """The (name, message) of each workflow command that the runner would obey."""
        obeyed, resume = [], None
        for line in re.split(r"\r\n|\r|\n", self.log):
            # The older form counts anywhere in a line.
            found = re.match(r"\s*::([\w-]+)(?: .*?)?::(.*)", line) or re.search(
                r"##\[([\w-]+)[^]]*\](.*)", line
            )
            if not found:
                continue
            if resume:
                resume = None if found[1] == resume else resume
            elif found[1] == "stop-commands":
                resume = found[2]
            else:
                obeyed.append(found.groups())
        return obeyed


def run_steps(job, context, env, cwd, actions=None):
    """Run steps until one fails.

    `actions` stands in for `uses` steps: it maps an action's name to a function of its inputs
    that gives the variables it would export.
    """
    result = Result(dict(context))
    if not evaluate(job.get("if", "'always'"), context):
        return result

    def expanded(mapping):
        return {name: expand(value, result.context) for name, value in mapping.items()}

    env = env | {"CI": "true", "GITHUB_ACTIONS": "true"} | expanded(job.get("env", {}))
    for step in job["steps"]:
        if result.status or not evaluate(step.get("if", "'always'"), result.context):
            continue
        if "uses" in step:
            name = step["uses"].partition("@")[0]
            result.used.append(name)
            env |= actions[name](expanded(step.get("with", {})))
        else:
            _run(step, env | expanded(step.get("env", {})), cwd, result)
    return result


def _run(step, env, cwd, result):
    with tempfile.TemporaryDirectory() as scratch:
        script, output, summary = (Path(scratch, name) for name in ("step", "output", "summary"))
        script.write_text(expand(step["run"], result.context))
        output.touch()
        summary.touch()
        flags = {None: ["-e"], "bash": ["--noprofile", "--norc", "-eo", "pipefail"]}
        done = subprocess.run(
            ["bash", *flags[step.get("shell")], script],
            env=env | {"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(summary)},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        result.status = done.returncode
        result.log += done.stdout.decode()
        result.summary += summary.read_text()
        for name, value in read_outputs(output.read_text()).items():
            result.context[f"steps.{step.get('id')}.outputs.{name}"] = value
