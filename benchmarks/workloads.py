"""Who competes, at what, and the target for each."""

from attrs import evolve, frozen

RATE, MEMORY, START, INTERRUPT = "turns per CPU-second", "KB per live session", "seconds", "ms, 99th percentile"


@frozen
class Contestant:
    name: str
    module: str  # in contestants/
    packages: tuple[str, ...] = ()  # for an environment of its own; the first gives its version


QUINTET = Contestant("quintet", "quintet_trio")
BARE = Contestant("bare", "bare")
PEERS = (
    Contestant("agno", "peer_agno", ("agno", "sqlalchemy[asyncio]", "aiosqlite")),
    Contestant("openai-agents", "peer_openai_agents", ("openai-agents",)),
    Contestant(
        "langgraph", "peer_langgraph", ("langgraph", "langchain", "langchain-openai", "langgraph-checkpoint-sqlite")
    ),
    Contestant("pydantic-ai", "peer_pydantic_ai", ("pydantic-ai-slim[openai,dbos]",)),
)
EVERYONE = (QUINTET, Contestant("quintet.aio", "quintet_aio"), BARE, *PEERS)


@frozen(kw_only=True)
class Workload:
    """A session of so many steps takes one turn more, for its answer."""

    name: str
    title: str
    unit: str = RATE
    sessions: int
    steps: int
    pace: float = 0
    latency: float = 0
    saving: bool = False  # whether the peers save. Quintet always does, and the bare loop never
    served: bool = True  # whether the model is the server
    contestants: tuple[Contestant, ...] = EVERYONE
    most_rounds: int | None = None
    times_peer: float | None = None  # the target, as a multiple of the best peer
    times_bare: float | None = None  # the target, as a multiple of the bare loop
    bound: float | None = None  # the target, in the unit

    @property
    def turns(self) -> int:
        return self.sessions * (self.steps + 1)

    @property
    def heading(self) -> str:
        return self.title.format(sessions=f"{self.sessions:,}", steps=self.steps)

    def scaled(self, scale: float) -> "Workload":
        """With fewer or more sessions, or steps if there is one session."""
        if self.sessions == 1:
            return evolve(self, steps=max(1, round(self.steps * scale)))
        return evolve(self, sessions=self.sessions and max(2, round(self.sessions * scale)))


_ALL = (
    Workload(
        name="saving",
        title="{sessions} sessions of {steps} steps, the peers saving",
        sessions=100,
        steps=20,
        saving=True,
        times_peer=7,
        times_bare=0.6,
    ),
    Workload(
        name="unsaved",
        title="{sessions} sessions of {steps} steps, the peers saving nothing",
        sessions=100,
        steps=20,
        times_peer=2,
    ),
    Workload(name="long", title="1 session of {steps} steps", sessions=1, steps=200, times_peer=4),
    Workload(
        name="paced",
        title="{sessions} sessions of {steps} steps, 10 ms between events",
        sessions=20,
        steps=10,
        pace=0.01,
        times_peer=2,
    ),
    Workload(
        name="memory",
        title="{sessions} live sessions, 1 s model latency",
        unit=MEMORY,
        sessions=1000,
        steps=2,
        latency=1,
        most_rounds=1,  # it is slow for the peers, and memory does not drift as time does
        bound=80,
    ),
    Workload(name="start", title="From a cold process to a host or agent", unit=START, sessions=0, steps=0, bound=0.3),
    Workload(
        name="in-process",
        title="{sessions} sessions of {steps} steps, the model in the process",
        sessions=100,
        steps=20,
        served=False,
        contestants=(evolve(QUINTET, module="quintet_scripted"),),
        bound=5000,
    ),
    Workload(
        name="interrupts",
        title="Interrupts among {sessions} live sessions",
        unit=INTERRUPT,
        sessions=10_000,
        steps=20,
        latency=20,
        contestants=(evolve(QUINTET, module="quintet_crowd"),),
        most_rounds=1,  # it takes most of a minute, and is a thousand samples already
        bound=250,
    ),
)
WORKLOADS = {workload.name: workload for workload in _ALL}
