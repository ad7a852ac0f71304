import functools
import re
from pathlib import Path

import pytest

from pipeline.core.config import GolemConfig, load_config
from pipeline.core.config.environment import ALIASES
from pipeline.core.config.loader import list_settings
from pipeline.core.config.schema import leaves
from pipeline.core.errors import ConfigError

OVERRIDES = """
GOLEM_DATA_DIR elsewhere store.data_dir 'elsewhere'
GOLEM_NAME oracle-3 golem.name 'oracle-3'
GOLEM_STRATEGY_CATEGORY multi-protocol golem.strategy_category 'multi-protocol'
GOLEM_NETWORK Anvil golem.network 'anvil'
GOLEM_MODE self-hosted golem.mode,compute.mode 'self-hosted'
GOLEM_FUNDING 75.50 golem.funding '75.50'
GOLEM_CUSTODY_MODE localkey golem.custody_mode,custody.mode 'localkey'
GOLEM_TRANSFER_RESTRICTION clade golem.transfer_restriction 'clade'
GOLEM_TICK_INTERVAL 5 heartbeat.base_interval_seconds 5.0
GOLEM_DELIBERATION_THRESHOLD 0.4 heartbeat.base_deliberation_threshold 0.4
GOLEM_MAX_DAILY_COST 2.5 heartbeat.max_daily_cost_usd 2.5
GOLEM_INFERENCE_PAYMENT prepaid inference.payment 'prepaid'
GOLEM_INFERENCE_DAILY_BUDGET 1 inference.daily_budget_usd 1.0
GOLEM_SPEND_LIMIT_TX 7 safety.spending_limits.per_transaction 7.0
GOLEM_SPEND_LIMIT_DAILY 8 safety.spending_limits.per_day 8.0
GOLEM_SUCCESSION_AUTO yes succession.auto True
GOLEM_SUCCESSION_BUDGET 9 succession.budget_usdc 9.0
GOLEM_ORACLE_ENABLED 0 oracle.enabled False
GOLEM_DAIMON_ENABLED OFF daimon.enabled False
GOLEM_APPRAISAL_MODEL rule_based daimon.appraisal_model 'rule_based'
GOLEM_DREAMS_ENABLED no dreams.enabled False
GOLEM_DREAM_SCHEDULE operator dreams.schedule 'operator'
GOLEM_DREAM_INFERENCE_PROVIDER local dreams.inference_provider 'local'
GOLEM_COMPUTE_TIER large compute.tier 'large'
BARDO_STYX_ENABLED on styx.enabled True
BARDO_STYX_HOST styx.example styx.host 'styx.example'
BARDO_CLADE_ENABLED 1 styx.clade.enabled True
BARDO_STYX_DAILY_BUDGET 0.25 styx.budget.daily_budget 0.25
BARDO_STYX_MONTHLY_BUDGET 3 styx.budget.monthly_budget 3.0
BARDO_IMMORTAL true mortality.immortal True
BARDO_MORTALITY_ENABLED false mortality.economic.enabled False
BARDO_STOCHASTIC_SEED 42 mortality.stochastic.seed 42
BARDO_MIRAGE_URL http://localhost:1 mirage.url 'http://localhost:1'
BARDO_MIRAGE_HOST localhost mirage.host 'localhost'
BARDO_MIRAGE_PORT 9545 mirage.port 9545
BARDO_MIRAGE_TIMEOUT_MS 100 mirage.timeout_ms 100
BARDO_MIRAGE_RETRY_ATTEMPTS 0 mirage.retry_attempts 0
BARDO_MIRAGE_RETRY_BACKOFF_MS 10 mirage.retry_backoff_ms 10
GOLEM_CLOCK_THETA_SECONDS 30 clock.theta_seconds 30
GOLEM_EXTENSIONS_DISABLE a,b extensions.disable ('a', 'b')
GOLEM_EXTENSIONS_LOAD ["a:B"] extensions.load ('a:B',)
GOLEM_ROUTING_PRINCIPALS {ann="team"} routing.principals {'ann': 'team'}
GOLEM_ORACLE_ATTENTION_ACTIVE_MAX 3 oracle.attention.active_max 3
""".strip().splitlines()


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("golem.toml").write_text


@pytest.mark.parametrize("row", OVERRIDES, ids=lambda row: row.split()[0])
def test_a_variable_sets_its_keys_and_no_other(row, monkeypatch):
    variable, text, keys, expected = row.split(maxsplit=3)
    defaults = {setting.key: setting.value for setting in list_settings()}
    monkeypatch.setenv(variable, text)
    for key in keys.split(","):
        assert repr(functools.reduce(getattr, key.split("."), load_config())) == expected
    changed = {s.key: s.source for s in list_settings() if s.value != defaults[s.key]}
    assert changed == dict.fromkeys(keys.split(","), variable)


def test_every_short_name_is_tested_and_no_two_keys_share_a_long_one():
    assert {row.split()[0] for row in OVERRIDES} >= set(ALIASES)
    names = ["_".join(key) for key, _ in leaves()]
    assert len(set(names)) == len(names)


def test_an_empty_file_is_the_defaults_and_they_name_no_remote_host(write):
    write("")
    config = load_config()
    assert config == GolemConfig()
    assert not config.styx.enabled
    for setting in list_settings():
        if re.search("host|url|broker|server", setting.key) and isinstance(setting.value, str):
            assert re.search(r"127\.0\.0\.1|localhost|^$", setting.value), setting.key


def test_flags_beat_the_environment_which_beats_the_file(write, monkeypatch):
    write("[clock]\ntheta_seconds = 1\ndelta_seconds = 100\ntheta_min_rows = 1\n")
    monkeypatch.setenv("GOLEM_CLOCK_THETA_SECONDS", "2")
    monkeypatch.setenv("GOLEM_CLOCK_DELTA_SECONDS", "200")
    monkeypatch.setenv("GOLEM_CLOCK_THETA_MIN_ROWS", "")
    flags = {"clock.theta_seconds": 3, "clock.delta_seconds": None}
    found = {s.key: (s.value, s.source) for s in list_settings(flags=flags)}
    assert found["clock.theta_seconds"] == (3, "flag")
    assert found["clock.delta_seconds"] == (200, "GOLEM_CLOCK_DELTA_SECONDS")
    assert found["clock.theta_min_rows"] == (1, "golem.toml")
    assert found["clock.delta_min_rows"][1] == "default"


def test_paths_in_a_file_count_from_its_folder(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    text = '[store]\ndata_dir = "data"\n[extensions]\nfiles = ["~/a.py", "/b.py"]'
    (tmp_path / "etc/other.toml").write_text(text)
    monkeypatch.setenv("GOLEM_CONFIG", "etc/other.toml")
    config = load_config()
    assert config.store.data_dir == "etc/data"
    assert config.extensions.files == (str(Path.home() / "a.py"), "/b.py")
    assert load_config(flags={"store.data_dir": Path("data")}).store.data_dir == "data"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[stor]", "golem.toml: unknown key stor; the nearest valid key is store"),
        ("\n[store]\ndata-dir = 'x'", "toml: unknown key store.data-dir; .* is store.data_dir"),
        ("data_dir = 'x'", "toml: unknown key data_dir; .* is store.data_dir"),
        ("[styx.budget]\ndayly_budget = 1", "toml: .* is styx.budget.daily_budget"),
        ("[mirage]\nport = 70000", "toml: mirage.port = 70000: expected a whole number <= 65535"),
        ("mirage = {port = '1'}", "toml: mirage.port = '1': expected a whole number"),
        ("[compute]\ntier = 'huge'", "expected one of 'micro', 'small', 'medium', 'large'"),
        ("[inference]\ndaily_budget_usd = inf", "expected a finite number"),
        ("[extensions]\nload = 'a:B'", r"expected a list in \[brackets\]"),
        ("store = 3", "store = 3: expected a table"),
        ("\n[dreams.phases]\nreplay = 0.9", r"toml: \[dreams.phases\] .* add up to 1"),
        ("[golem]\nname = “x”", "not valid TOML.*line 2, column 8"),
        ('[store]\ndata_dir = "C:\\Users"', "Invalid hex value.*line 2"),
        ("[golem]\nname = oracle", "Invalid value.*line 2, column 8"),
    ],
)
def test_an_error_names_the_setting_and_the_cause(write, text, message):
    write(text)
    with pytest.raises(ConfigError, match=message):
        load_config()


def test_a_bad_variable_or_missing_file_is_named(monkeypatch):
    with pytest.raises(ConfigError, match=r"absent\.toml: No such file"):
        load_config("absent.toml")
    monkeypatch.setenv("BARDO_IMMORTAL", "maybe")
    with pytest.raises(ConfigError, match=r"BARDO_IMMORTAL: .*'maybe': expected true or false"):
        load_config()


def test_a_misspelt_variable_is_pointed_out(monkeypatch, caplog):
    monkeypatch.setenv("GOLEM_DATADIR", "x")
    monkeypatch.setenv("GOLEM_SERVICE_HOST", "set by a cluster")
    assert load_config() == GolemConfig()
    assert caplog.messages == [
        "GOLEM_DATADIR is not a setting and is ignored; did you mean GOLEM_DATA_DIR?"
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows(write, encoding):
    write('[golem]\r\nname = "café"\r\n', encoding)
    assert load_config().golem.name == "café"


def test_golem_config_prints_sources_and_no_secret(write, golem):
    write(
        f'[routing]\nkey = "{"hunter2" * 5}"\n[mirage]\nurl = "https://node.example/v2/hunter2"\n'
        '[extensions.settings.judge]\napi_key = "hunter2"\nmodel = "\\u001b[2J"'
    )
    shown, rows = golem("config").stdout, golem("config", "routing", "--changed", "--json").rows
    assert re.search(r'mirage.url = "https://node.example/\*\*\*" +# golem.toml', shown)
    assert rows == [{"key": "routing.key", "value": "***", "source": "golem.toml"}]
    assert "hunter2" not in shown + repr(load_config().routing)
    assert "\x1b" not in shown
    write('[routing]\nkey = "hunter2"')
    failed = golem("config")
    assert (failed.exit_code, "32 bytes" in failed.stderr, "hunter2" in failed.stderr) == (1, 1, 0)
