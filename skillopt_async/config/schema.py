"""Every setting, with its default and its meaning. The config reference is generated from this file."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from skillopt_async.config.secret import Secret

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0)]

UpdateMode = Literal["patch", "rewrite_from_suggestions", "full_rewrite_minibatch"]
Scheduler = Literal["constant", "linear", "cosine", "autonomous"]
GateStop = Literal["never", "exact", "race"]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Azure(Section, frozen=True):
    auth_mode: Literal["api_key", "azure_cli", "managed_identity", "openai_compatible"] = "azure_cli"
    """How to sign in: `api_key` if there is a key. `openai_compatible` is a plain base URL with a bearer key."""
    api_version: str = "2024-12-01-preview"
    """The version of Azure's API."""
    ad_scope: str = "https://cognitiveservices.azure.com/.default"
    """The scope of the token that `azure_cli` and `managed_identity` ask for."""
    managed_identity_client_id: str = ""
    """Picks a user-assigned identity."""


class Replica(Section, frozen=True):
    """One of several endpoints that serve the same model. What it leaves out is the role's own."""

    base_url: str = ""
    """Its address."""
    api_key: Secret = field(default_factory=Secret)
    """Its key. It is never written to a file, so a saved config cannot supply it."""
    api_key_variable: str = ""
    """The variable that holds its key, in place of `api_key`."""
    model: str = ""
    """Its own name for the model, such as an Azure deployment's."""
    cloud_region: str = ""
    """Its region, for a `bedrock/` or `vertex/` model."""
    rpm: Count = 0
    """Its requests a minute."""
    tpm: Count = 0
    """Its tokens a minute."""
    max_concurrency: Count = 0
    """Most calls in flight to it."""


class Role(Section, frozen=True):
    """How to reach one model, with every provider-specific key and variable already resolved."""

    backend: str = "openai_chat"
    """A shipped backend, an entry point's name, or `module:attribute`."""
    model: str = "gpt-5.5"
    """The model, or the deployment on Azure."""
    base_url: str = ""
    """The endpoint. Empty means the provider's own."""
    api_key: Secret = field(default_factory=Secret)
    """The credential. It is never written to a file."""
    azure: Azure | None = None
    """Set when `base_url` is an Azure OpenAI endpoint."""
    service_url: str = ""
    """For a model named like `ollama/NAME`: where that service is, if not at its usual address."""
    cloud_region: str = ""
    """The region of a `bedrock/` or `vertex/` model."""
    cloud_project: str = ""
    """The Google Cloud project of a `vertex/` model."""
    api: Literal["auto", "chat", "responses"] = "auto"
    """Which OpenAI API to use. `auto` goes by the model's name and the request."""
    reasoning_effort: Literal["", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = "medium"
    """Empty sends none."""
    send_default_effort: bool = False
    """Send `medium` to `openai_compatible` servers too, which get any other effort. Set if an override names it."""
    temperature: Amount | None = None
    """Unset sends none."""
    thinking: Literal["server_default", "enabled", "disabled"] = "server_default"
    """Whether Qwen, MiniMax and local models think before they answer."""
    max_tokens: Count = 0
    """Clamp every output cap to this. 0 does not clamp."""
    use_max_completion_tokens: bool = False
    """Name the output cap `max_completion_tokens` on servers that would get `max_tokens`."""
    timeout_seconds: Seconds = 300
    """One attempt is given up and retried after this long without a result, or a piece of a streamed one."""
    rpm: Count = 0
    """Requests a minute. 0 learns the limit from the provider."""
    tpm: Count = 0
    """Tokens a minute. 0 learns the limit from the provider."""
    max_concurrency: Count = 0
    """Most calls in flight. 0 lets the limiter find it."""
    options: dict[str, Any] = {}
    """Settings that only this backend understands."""
    endpoints: tuple[Replica, ...] = ()
    """Several [endpoints](#endpoint-keys) that serve this model, in place of `base_url` alone."""


class Models(Section, frozen=True):
    student: Role = field(default_factory=Role)
    """The frozen model that does the tasks."""
    teacher: Role = field(default_factory=Role)
    """The model that revises the skill."""
    judge: Role = field(default_factory=Role)
    """The model that grades answers, where a scorer needs one. Defaults to the teacher."""
    teacher_max_completion_tokens: Positive = 16384
    """The output cap of a teacher call."""
    rewrite_reasoning_effort: Literal["", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = ""
    """The effort of teacher calls that return a whole skill. Empty keeps the teacher's."""
    rewrite_max_completion_tokens: Positive = 64000
    """The output cap of teacher calls that return a whole skill."""


class Train(Section, frozen=True):
    num_epochs: Annotated[int, Meta(ge=1, le=1000)] = 4
    """Passes over the training split."""
    train_size: Count = 0
    """If not 0, the number of training items that must load."""
    batch_size: Positive = 40
    """Items in one rollout batch."""
    accumulation: Positive = 1
    """Batches that are reflected on separately and pooled into one update."""
    seed: int = 42
    """Seeds batch order, grouping and sampling."""


class Gradient(Section, frozen=True):
    minibatch_size: Positive = 8
    """Transcripts in one analyst call."""
    merge_batch_size: Annotated[int, Meta(ge=2)] = 8
    """Patches in one merge call."""
    analyst_workers: Positive = 16
    """Most analyst and merge calls in flight."""
    failure_only: bool = False
    """Reflect on failures alone."""
    reflection: Literal["full", "brief"] = "full"
    """`brief` suits small teachers: two short calls that compare answers and write one rule."""
    max_transcript_chars: Annotated[int, Meta(ge=500)] = 240_000
    """Most transcript text in one teacher call. Beyond it, long transcripts lose their middle."""
    max_images: Count = 16
    """Most task images in one analyst call. A teacher that refuses them is asked again without. 0 sends none."""
    use_deep_reflect: bool = False
    """Rerun a few items with a probing question, and reflect on those too."""
    deep_reflect_failures: Count = 4
    """Failures that deep reflection reruns."""
    deep_reflect_successes: Count = 2
    """Successes that deep reflection reruns."""


class Optimizer(Section, frozen=True):
    learning_rate: Count = 4
    """Most edits in one step, at the start of the schedule."""
    min_learning_rate: Count = 2
    """Most edits in one step, at the end of a decaying schedule."""
    lr_scheduler: Scheduler = "cosine"
    """How the edit budget moves between the two. `autonomous` sets no limit."""
    lr_control_mode: Literal["fixed", "none", "autonomous"] = "fixed"
    """Who sets the edit budget: the schedule, nobody, or the teacher."""
    skill_update_mode: UpdateMode = "patch"
    """Apply edits, rewrite from ranked suggestions, or have every call write a whole skill."""
    use_slow_update: bool = True
    """After each epoch but the first, compare it with the one before and write lasting guidance."""
    slow_update_samples: Positive = 20
    """Training items in that comparison."""
    slow_update_gate_with_selection: bool = True
    """Gate the guidance. If false it enters the current skill, but never the best one, unchecked."""
    longitudinal_pair_policy: Literal["mixed", "unchanged", "changed"] = "mixed"
    """Which compared items the teacher sees."""
    use_meta_skill: bool = True
    """Let the teacher keep notes for itself from epoch to epoch."""
    use_meta_reflect: bool = False
    """After each epoch, let the teacher merge and prune rules in the light of the epoch's verdicts."""
    meta_learning_rate: Count = 4
    """Most edits in one meta reflection."""
    use_skill_aware_reflection: bool = False
    """Tell a missing rule from an ignored one, and keep reminders of the latter in an appendix."""
    skill_aware_appendix_source: Literal["both", "failure_only"] = "both"
    """Which analysts may add reminders."""
    skill_aware_consolidate_threshold: Count = 0
    """Condense the appendix when it has more notes than this. 0 never does."""
    max_skill_chars: Positive = 40_000
    """A longer candidate is rejected unevaluated. From 80% of this, the teacher is asked to compress."""
    drop_repeated_edits: bool = True
    """Drop an edit that repeats, or nearly repeats, a rule of the skill."""
    max_copied_words: Count = 12
    """Drop an edit that copies more words in a row than this from a training item or its answer. 0 allows any."""
    remember_rejected: Count = 0
    """How many rejected edits the teacher is still shown after they leave the step buffer."""


class Evaluation(Section, frozen=True):
    use_gate: bool = True
    """If false, every step's candidate becomes current. It is still scored, and the best is still the best."""
    gate_metric: Literal["hard", "soft", "mixed"] = "hard"
    """The score that the gate compares."""
    gate_mixed_weight: Share = 0.5
    """The weight of the soft score in `mixed`."""
    significance: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """If not 0, a gain must also pass a one-sided paired test at this level."""
    max_regressions: Count | None = None
    """Reject a candidate that breaks more validation items than this, whatever it fixes."""
    use_semantic_density: bool = False
    """Add a bonus for directive words. It rewards keyword stuffing, so leave it off."""
    semantic_density_weight: Amount = 0.05
    """The weight of that bonus."""
    leading_words: tuple[str, ...] = (
        "must", "always", "never", "only", "critical", "important", "resolve", "prefer", "ensure", "strict", "verify",
    )  # fmt: skip
    """The words that earn it."""
    sel_env_num: Count = 0
    """Use the first N validation items. 0 uses all."""
    test_env_num: Count = 0
    """Use the first N test items. 0 uses all."""
    eval_test: bool = True
    """Score the initial, best and final skills on the test split."""


class Env(Section, frozen=True):
    name: str = ""
    """A shipped environment, an entry point's name, or `module:attribute`."""
    skill_init: str = ""
    """The starting skill's file. Empty uses the environment's own."""
    split_mode: Literal["ratio", "split_dir"] = "ratio"
    """Cut `data_path` by `split_ratio`, or read ready splits from `split_dir`."""
    data_path: str = ""
    """The items, for `ratio`."""
    split_dir: str = ""
    """A directory with `train/`, `val/` and `test/`, for `split_dir`."""
    split_ratio: str = "2:1:7"
    """Train, validation and test shares."""
    split_seed: int = 42
    """Seeds the cut."""
    split_output_dir: str = ""
    """Where the cut is saved. Empty saves it in the run directory."""
    limit: Count = 0
    """Use the first N items of every split. 0 uses all."""
    workers: Count = 0
    """Most episodes at once. 0 leaves it to the limiter, which suits tasks that only call an API."""
    exec_timeout: Seconds = 120
    """One task's own time. The clock stops while it waits for a model."""
    max_completion_tokens: Positive = 16384
    """The output cap of a student call."""
    out_root: str = "runs/run"
    """The run directory. Defaults to `runs/<config name>`."""
    options: dict[str, Any] = {}
    """Every other key of `env`. The environment checks them."""


class Pipeline(Section, frozen=True):
    preset: Literal["paper", "fast"] = "paper"
    """Sets the next four keys, each of which can also be set alone."""
    revision: Annotated[int, Meta(ge=1, le=2)] | None = None
    """2 adds the opening, examples and focused steps. `paper`: 1. `fast`: 2. A run keeps the one it began with."""
    lookahead: Count | None = None
    """Step n proposes from the state after step n - 1 - lookahead. `paper`: 0. `fast`: up to 8, by the run's length."""
    screen: bool | None = None
    """Try each failure edit on the items it was written for before merging it. `paper`: false. `fast`: true."""
    gate_stop: GateStop | None = None
    """`exact` stops once a candidate cannot win; `race` also if it is clearly behind. `paper`: never. `fast`: race."""
    carry_over: bool = True
    """With the screen on, an edit that passed it but did not enter the skill joins one later step's merge."""
    opening_items: Count | None = None
    """Training items behind revision 2's opening. 0 skips it. Unset: up to five batches and 200 items."""
    pooled_steps: Positive | None = None
    """Revision 2 joins this many steps' batches and edit budgets into one step. Unset: up to 4 on a tight budget."""
    max_example_chars: Count = 10_000
    """Most text of training rows that revision 2 may put in the skill as examples. 0 forbids them."""
    stage_concurrency: dict[str, Positive] = {}
    """Most steps inside a stage at once, by stage name. By default the lookahead alone bounds them."""


class Cluster(Section, frozen=True):
    executor: Literal["in_process", "ray"] = "in_process"
    """Where episodes run. Model calls, the gate and the journal stay in this process either way."""
    ray_address: str = ""
    """The cluster to join, as `host:port` or `auto`. Empty uses the host program's, or starts one on this machine."""
    ray_resources: dict[str, Amount] = {}
    """What one episode reserves, by Ray's names: `CPU` (1 unless set), `GPU`, `memory` in bytes, or your own."""
    ray_variables: tuple[str, ...] = ()
    """Environment variables to pass on to a cluster that the run starts itself."""


class Limits(Section, frozen=True):
    outage_seconds: Seconds = 600
    """Stop, resumably, when a provider has served nothing, or a cluster has had no worker, for this long."""
    max_error_rate: Share = 0.1
    """Stop, resumably, when more than this share of a split's items end in errors."""


class Price(Section, frozen=True):
    """Dollars for a million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    cache_write: Amount | None = None


class Budget(Section, frozen=True):
    max_student_calls: Count = 0
    """Cap on student calls. 0 is no cap."""
    max_tokens: Count = 0
    """Cap on tokens, in and out, of all roles. 0 is no cap."""
    max_usd: Amount = 0
    """Cap on dollars. 0 is no cap."""
    max_minutes: Amount = 0
    """Cap on running time, summed over restarts. 0 is no cap."""
    prices: dict[str, Price] = {}
    """Dollars for a million tokens, by model: `{input, output, cached_input, cache_write}`. Overrides the list."""


class Config(Section, frozen=True):
    """The settings of one run. Make one with ``load_config``."""

    model: Models = field(default_factory=Models)
    train: Train = field(default_factory=Train)
    gradient: Gradient = field(default_factory=Gradient)
    optimizer: Optimizer = field(default_factory=Optimizer)
    evaluation: Evaluation = field(default_factory=Evaluation)
    env: Env = field(default_factory=Env)
    pipeline: Pipeline = field(default_factory=Pipeline)
    cluster: Cluster = field(default_factory=Cluster)
    limits: Limits = field(default_factory=Limits)
    budget: Budget = field(default_factory=Budget)
    notices: tuple[str, ...] = ()
    """What loading has to tell the user. Not a setting."""
