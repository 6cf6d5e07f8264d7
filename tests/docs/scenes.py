"""What each page takes for granted, what its reader should see, and what cannot be run here."""

from dataclasses import dataclass, field


@dataclass
class Scene:
    # With a scope, the reader has the URL of `serve` and such a key. With "store", it only runs.
    serve: str | None = None
    setup: str = ""
    # Shell that runs just before the first example that contains the key.
    before: dict = field(default_factory=dict)
    # What the reader would write in place of each of these words.
    instead: dict = field(default_factory=dict)
    python_setup: str = ""
    after: str = ""
    # Patterns that the output must match, in this order.
    shows: tuple = ()
    # Words that the sink behind each variable must be sent, and words that it must not.
    heard: dict = field(default_factory=dict)
    unheard: dict = field(default_factory=dict)


REVIEWER = "watchbill roles define acme reviewer --policy exclusive --maintainer maya"
MAYA_SAYS_YES = "(until watchbill answer acme deployer yes --agent maya; do sleep 0.2; done) &"

SCENES = {
    "README.md": Scene(
        serve="store",
        setup='ln -s "$CLONE/docs" docs',
        shows=(
            "ann did step 1 of 6",
            r"\A(?s:(?!.*bo did step 1))",
            "bo did step 6 of 6",
            "Release 2.4 is built",
            r"Role builder in team/acme is vacant: unattended for \d+s, last held by bo",
        ),
    ),
    "walkthrough.md": Scene(
        serve="store",
        shows=(
            "Add the first roles",
            r"acknowledged drill \(vacant\) as omar",
            "fresh holders: deployer@host2",
            "team/web: healthy",
        ),
        heard={"MAYA_SLACK": "drill", "OMAR_SLACK": "drill"},
        unheard={"MAYA_SLACK": "deployer", "OMAR_SLACK": "backup"},
    ),
    "roles.md": Scene(shows=("HELD", "ran crawl as crawler", "Please look at PR 8", "deleted")),
    "role-documents.md": Scene(
        setup='cp -r "$CLONE/docs/examples/roles" .',
        after="watchbill roles list acme",
        shows=("maintainer +VACANT", "monitor +VACANT", "reviewer +VACANT"),
    ),
    "agents.md": Scene(
        shows=(
            *["ran deploy as deployer"] * 3,
            "previous holder: ada — staging is done",
            "renewed deployer",
            "ran deploy as deployer",
        )
    ),
    "mail.md": Scene(shows=("(?m)^3$",)),
    "questions.md": Scene(
        setup="""export WATCHBILL_AGENT=ann WATCHBILL_SESSION=one
            watchbill roles define acme deployer --maintainer maya
            watchbill roles claim acme deployer""",
        before={
            "answer=": MAYA_SAYS_YES,
            "asked =": f"wait; {MAYA_SAYS_YES}",
            "watchbill questions list": "wait; watchbill ask acme deployer 'Ship 2.6?'\n"
            "export WATCHBILL_AGENT=maya",
        },
        python_setup="import watchbill; client = watchbill.Client.from_env(session='one')",
        shows=("ran deploy", "(?m)^yes$", r"Ship 2\.6\?", "answered"),
    ),
    "schedules.md": Scene(
        serve="store",
        before={"PING_URL=": "echo 'echo no space left; exit 3' > triage.sh"},
        after="watchbill roles status acme triage",
        shows=("ran triage as triage", "no space left"),
    ),
    "recipes.md": Scene(
        serve="admin",
        instead={"/usr/local/bin/": "", "%H": "web-1", "/opt/deployer/run": "./service.sh"},
        setup="""watchbill roles define acme deployer --policy exclusive
            export GITHUB_RUN_ID=41
            for name in PATH WATCHBILL_URL WATCHBILL_KEY; do
                echo "export $name='${!name}'"
            done > ~/.watchbill.env""",
        before={
            "$PING_URL/start": """echo 'exit 3' > backup.sh
                echo "PING_URL=$(watchbill ping-url acme backup)" >> ~/.watchbill.env"""
        },
        after="watchbill roles history acme deployer; watchbill roles status acme backup",
        shows=(
            "ran service as deployer",
            "ran backup as backup",
            "ran index as indexer",
            "ran deploy as deployer",
            "released +ada",
            "run 41",
            "failing",
        ),
    ),
    "alerts.md": Scene(
        serve="store",
        setup='exec <<< "$MAYA_SLACK"',
        before={
            "watchbill alerts list": """watchbill roles define acme db --sla 1s
                watchbill inbox wait acme maya --timeout 30s""",
            "watchbill check": """watchbill roles define acme db --sla 1h
                watchbill roles claim acme db --agent ann""",
        },
        shows=("db +vacant +open", "acknowledged db", "team/acme: healthy"),
        heard={"MAYA_SLACK": "https://example.com/db"},
    ),
    "sinks.md": Scene(setup='exec <<< "$MAYA_SLACK"', heard={"MAYA_SLACK": "test"}),
    "github.md": Scene(
        setup='exec <<< "$GITHUB_PAT"',
        instead={"--kind github": '--kind github --url "$GITHUB_API"'},
        shows=("respawn", "defined pager"),
    ),
    "board.md": Scene(
        serve="read",
        setup=f"(unset WATCHBILL_URL WATCHBILL_KEY; {REVIEWER}); export BROWSER='echo opened %s'",
        shows=(r"opened http://\S+/#key=wb_", r"/#key=wb_", "reviewer +VACANT", r"!\[reviewer"),
    ),
    "python.md": Scene(serve="agent", shows=("deploying web-2 under token", "deploying under")),
    "http.md": Scene(
        serve="agent",
        setup=f"{REVIEWER}; CLAIM_URL=$WATCHBILL_URL",
        shows=('"status":"VACANT"', r"\d{13}\n"),
    ),
    "security.md": Scene(shows=(r"reviewer\*",)),
    "backups.md": Scene(setup=REVIEWER, after="watchbill roles list acme", shows=("replaced-",)),
    "files.md": Scene(
        setup=rf"""{REVIEWER}; mkdir tasks
            printf -- '---\ntype: Task\nowner: ann\n---\n' > tasks/parser.md""",
        shows=("policy: exclusive", "ann"),
    ),
    "SKILL.md": Scene(
        serve="agent",
        before={
            "watchbill inbox take": "watchbill inbox send acme --agent bo --to @reviewer 'PR 7'",
            "watchbill roles release": """export WATCHBILL_AGENT=relief-reviewer
                watchbill roles claim acme reviewer""",
        },
        after="watchbill roles history acme reviewer",
        shows=("PR 7", "handed_off", "released"),
    ),
}

# How each example starts that is no step of its page's story, under the file that runs it.
RUN_BY = {
    "docs/test_in_a_clone.py": (
        *("make install", "make run", "make demo", "make format", "make soak", "make bench"),
        *("pip install .", "uv tool install"),
    ),
    "docs/test_on_aws.py": (
        "export AWS_PROFILE",
        "git pull && make deploy",
        ".tools/bin/sam delete",
    ),
    "support/stack.py": ("sam build && sam deploy --guided", "make deploy"),
    "stack/test_watchdog.py": ("make smoke",),
    # These need a model, which `make test-hosts` scripts.
    "hosts/test_manual.py": (
        "watchbill roles define acme reviewer --policy exclusive --sla 5m",
        "watchbill work acme reviewer --agent cy -- claude",
        "watchbill run acme",
        "watchbill plugin",
        "claude mcp add",
    ),
}
# How each example starts that is only parsed, under the reason.
NOT_RUN = {
    "It needs GitHub": ("gh api", "gh workflow run", "pipx install git+https://github.com"),
    "It needs root": ("make -C /opt/watchbill", "sudo -u watchbill"),
    "It runs these tests, and so would run itself": ("make test",),
}
