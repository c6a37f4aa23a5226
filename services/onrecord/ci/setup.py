"""What `init --ci` writes for a repository, and the steps that it leaves to the user."""

import json
import math
import re
import shlex
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec.structs import replace

from onrecord.ci.margin import require_room
from onrecord.client.settings import evidence_place_from_environment
from onrecord_ledger.stores.git.address import DEFAULT_BRANCH as LEDGER_BRANCH
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, Plan
from onrecord_workers.evidence import Evidence

GITLAB_PIPELINE = Path(".gitlab-ci.yml")
_SOURCE = re.compile(r"(?:git\+)?(?P<url>https://[\w.:-]+/(?P<name>[\w./-]+?)(?:\.git)?)@(?P<revision>\w[\w./-]*)")
# A host reads the path as a pattern, in which it also expands variables. It uploads no hidden file.
_PLAIN_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


@dataclass(frozen=True)
class Setup:
    """`evaluate` is the command that writes `results`. `source` is onrecord's repository, as URL@REVISION."""

    host: str
    results: Path
    evaluate: str
    margin: float
    source: str
    deploy: str | None

    def __post_init__(self) -> None:
        if _git("rev-parse", "--show-cdup") != "":
            raise Refused("run `init --ci` in the top folder of a git repository")
        if not _PLAIN_PATH.fullmatch(self.results.as_posix()):
            raise Refused(f"{self.results}: give a path inside the repository, of letters, digits, '.', '_' and '-'")
        if not (source := _SOURCE.fullmatch(self.source)):
            raise Refused("write --source as https://HOST/OWNER/onrecord@COMMIT, with no login in it")
        own_hosts = ("github.com", urlsplit(_ledger_address()).hostname)
        if self.host == "github" and urlsplit(source["url"]).hostname not in own_hosts:
            raise Refused(f"GitHub would run its own {source['name']} with your key, so give a --source on GitHub")
        if "${{" in self.evaluate + (self.deploy or ""):
            raise Refused("a ${{ }} expression would paste other people's text into the shell; use a variable")
        if not 0 < self.margin < math.inf:
            raise Refused("--margin is the largest loss that may pass, as a positive number: 5 points is 0.05")

    @cached_property
    def _default_branch(self) -> str:
        """A clone may not know it, or may know an earlier one, so the remote is asked."""
        if (listing := _git("ls-remote", "--symref", "origin", "HEAD", "refs/heads/*")) is None:
            raise Refused("the ledger will be a branch of the remote origin, but `git ls-remote origin` fails")
        # A bare repository's HEAD can name a branch that was never pushed.
        named = re.findall(r"^ref: refs/heads/(\S+)\tHEAD$", listing, re.MULTILINE)
        pushed = set(re.findall(r"\trefs/heads/(\S+)$", listing, re.MULTILINE))
        # A host makes the first branch that it is sent the default one, and that must not be the ledger's.
        if len(branches := (pushed.intersection(named) or pushed) - {LEDGER_BRANCH}) != 1:
            raise Refused(
                "origin names no default branch of your code; first push one there, or choose one at the host"
            )
        return str(branches.pop())

    def standing(self, plan: Plan, evidence: Evidence | None) -> Plan:
        """The guessed plan, made to ask of each commit that it be no worse than the baseline."""
        arms, primary = plan.arms, plan.primary
        if plan.design != "paired" or arms[CHALLENGER].preexisting or evidence is None:
            raise Refused(f"{self.results}: give the results of one system, with a row for each case")
        require_room(plan, self.margin, evidence)
        worsens = "falls" if primary.direction > 0 else "rises"
        bar = round((primary.compare == "ratio") - primary.direction * self.margin, 12)
        return replace(
            plan,
            decision="Accept this commit, or keep the baseline?",
            hypothesis=f"{primary.metric} {worsens} by no more than {self.margin:g}.",
            arms={
                # A later commit may change the model, and then becomes the baseline.
                BASELINE: replace(arms[BASELINE], name="production", identity={}),
                CHALLENGER: replace(arms[CHALLENGER], name="change", identity={}, per_run=("commit",)),
            },
            primary=replace(primary, at_least=bar) if primary.direction > 0 else replace(primary, at_most=bar),
        )

    def files(self, experiment: str) -> dict[Path, bytes]:
        path = self._workflow(experiment)
        source = _SOURCE.fullmatch(self.source)
        assert source
        # The hosts' own expressions use braces.
        templates = Environment(
            variable_start_string="<<",
            variable_end_string=">>",
            loader=PackageLoader("onrecord.ci"),
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters["quoted"] = lambda text: json.dumps(str(text), ensure_ascii=False)
        values = vars(self) | {"experiment": experiment, "source": source.groupdict(), "branch": self._default_branch}
        values["stages"] = _gitlab_stages()
        files = {path: templates.get_template(f"{self.host}.yml.jinja").render(values)}
        if self.host == "gitlab" and not GITLAB_PIPELINE.exists():
            files[GITLAB_PIPELINE] = f"include:\n  - local: {path}\n"
        return {path: text.encode() for path, text in files.items()}

    def steps(self, experiment: str, plan: Path, written: list[Path]) -> list[str]:
        """A script, whose comments are the steps that no command can take."""
        identity, first = '--identity commit="$(git rev-parse HEAD)"', f'"$first"/{self.results.name}'
        token = "onrecord token ci --role runner --role worker --days 365"
        if self.host == "github":
            secrets = [f"{token} | gh secret set ONRECORD_KEY"]
            last = [
                f"# In the rules of the default branch, require the check named: gate {experiment}",
                f"# Protect {LEDGER_BRANCH} from force pushes and deletion, and exempt it from every other rule.",
            ]
        else:
            secrets = [
                token,
                "# Save that as the masked CI/CD variable ONRECORD_KEY. As ONRECORD_GITLAB_TOKEN, save an access token",
                "# with the role Developer and the scope api. Limit both to the environment onrecord, unprotected.",
                *(["# Add both for the environment production too."] if self.deploy else []),
            ]
            if GITLAB_PIPELINE not in written:
                secrets.append(f"# Under include: in {GITLAB_PIPELINE}, add: - local: {self._workflow(experiment)}")
                secrets.append("# If that file has no workflow: rules, add those under 'On GitLab' in docs/ci.md.")
            last = [
                "# In the merge request settings, turn on: Pipelines must succeed",
                f"# Protect {LEDGER_BRANCH}, with no force push. Allowed to push and merge: Developers + Maintainers",
            ]
        if _git("branch", "--show-current") != self._default_branch:
            last.insert(0, f"# Merge this branch into {self._default_branch}, which is gated from then on.")
        if evidence_place_from_environment():
            privacy = "# Give the job gate ONRECORD_EVIDENCE and its credentials. The case list stays uncommitted."
            written = [path for path in written if not path.name.endswith(".cases.txt")]
        else:
            privacy = "# To keep case ids and scores from the repository's readers, export ONRECORD_EVIDENCE first."
        return [
            f"export ONRECORD_LEDGER={shlex.quote(_ledger_address())}",
            privacy,
            f"onrecord preregister {shlex.quote(str(plan))}",
            "# The first baseline: this commit, evaluated again, must pass against itself.",
            f'first=$(mktemp -d) && mv {self.results} "$first" && sh -c {shlex.quote(self.evaluate)}',
            f"onrecord run {experiment} --baseline {first} --challenger {self.results} {identity}",
            f"onrecord promote {experiment} {identity}",
            *secrets,
            f"git add {shlex.join(map(str, written))} && git commit -m 'Gate every commit' && git push origin HEAD",
            *last,
        ]

    def _workflow(self, experiment: str) -> Path:
        return Path(".github/workflows" if self.host == "github" else ".gitlab", f"onrecord-{experiment}.yml")


def _git(*arguments: str) -> str | None:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def _gitlab_stages() -> tuple[str, str]:
    """Those of the gate and of the deployment. GitLab rejects a pipeline in which a job names a stage that it lacks."""
    text = GITLAB_PIPELINE.read_text(errors="replace") if GITLAB_PIPELINE.is_file() else ""
    listed = re.search(r"^stages:(.*?)(?=^[^\s\]-]|\Z)", re.sub("#.*", "", text), re.MULTILINE | re.DOTALL)
    names = (name.strip("-[]\"' \t\r") for name in re.split("[,\n]", listed[1] if listed else ""))
    stages = [name for name in names if name not in ("", ".pre", ".post")] or ["test", "deploy"]
    return "test" if "test" in stages else stages[0], stages[-1]


def _ledger_address() -> str:
    url = _git("config", "remote.origin.url") or ""
    if "://" in url:
        return "git+" + re.sub(r"^(https?://)[^/]*@", r"\1", url)
    if short := re.fullmatch(r"([^/:]+):/?(.*)", url):
        return f"git+ssh://{short[1]}/{short[2]}"
    return f"git+file://{Path(url).resolve()}"
