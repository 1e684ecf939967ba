"""@autotune and @heuristics."""

import numpy as np
import pytest

import tilery
import tilery.language as tl
from tilery.runtime import Autotuner


@tilery.jit
def add_block(out, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 13)
    tl.store(out, tl.load(out) + BLOCK)


def tuned(*blocks, **options):
    return tilery.autotune([tilery.Config({"BLOCK": block}) for block in blocks], ["n"], **options)(add_block)


def launch(kernel, n=5, start=0):
    out = np.full(1, start, np.int32)
    kernel[(1,)](out, n)
    return out.item()


def never(*args, **kwargs):
    raise AssertionError("nothing should be timed")


def test_the_first_config_that_compiles_runs_once():
    kernel = tuned(13, 8, 4, do_bench=never)
    assert launch(kernel) == 8
    assert kernel.best_config == tilery.Config({"BLOCK": 8})
    assert list(kernel.cache) == [(5, "int32")]


def test_the_error_shows_when_no_config_compiles():
    with pytest.raises(tilery.compiler.errors.CompileTimeAssertionFailure):
        launch(tuned(13, 13))


def test_a_setting_picks_another_config(monkeypatch):
    kernel = tuned(2, 4, 8)
    assert launch(kernel) == 2
    with tilery.settings(autotune=-1):
        assert launch(kernel) == 8
    monkeypatch.setenv("TILERY_AUTOTUNE", "4")
    assert launch(kernel) == 4


def test_pruning():
    pruning = {
        "early_config_prune": lambda configs, named, **_: [c for c in configs if c.kwargs["BLOCK"] <= named["n"]],
        "perf_model": lambda BLOCK, **_: -BLOCK,
        "top_k": 1,
    }
    kernel = tuned(2, 4, 8, prune_configs_by=pruning)
    assert (launch(kernel, 5), launch(kernel, 9)) == (4, 8)
    with pytest.raises(tilery.TritonError, match="No valid autotuner configs"):
        launch(kernel, 0)


def scripted_timer(*times):
    remaining = list(times)

    def do_bench(call, quantiles):
        call()
        return [remaining.pop(0)] * len(quantiles)

    return do_bench


def test_timing_picks_the_fastest_and_restores():
    with tilery.settings(autotune="time"):
        assert launch(tuned(2, 4, 8, restore_value=["out"], do_bench=scripted_timer(3, 1, 2)), start=100) == 104


def test_reset_to_zero():
    assert launch(tuned(2, 4, reset_to_zero=["out"]), start=100) == 2


def test_hooks_surround_each_trial():
    events = []
    kernel = tuned(
        13,
        4,
        pre_hook=lambda named, reset_only=False: events.append((named["BLOCK"], reset_only)),
        post_hook=lambda named, exception: events.append(exception is None),
    )
    assert launch(kernel) == 4
    assert events == [(13, False), False, (4, False), True, (4, True)]


def test_results_are_cached_on_disk(tmp_path):
    with tilery.settings(autotune="time", cache_dir=tmp_path):
        assert launch(tuned(2, 4, restore_value=["out"], cache_results=True, do_bench=scripted_timer(2, 1))) == 4
        assert launch(tuned(2, 4, cache_results=True, do_bench=never)) == 4
        (stored,) = tmp_path.glob("*/add_block.autotune.json")
        stored.write_text('{"version": 1, "timings": [[7')
        assert launch(tuned(2, 4, restore_value=["out"], cache_results=True, do_bench=scripted_timer(1, 2))) == 2


def test_a_launch_may_not_set_what_is_tuned():
    with pytest.raises(ValueError, match="Conflicting meta-parameters: BLOCK"):
        tuned(2, 4)[(1,)](np.zeros(1), 5, BLOCK=2)


def test_a_subclass_can_supply_its_own_choice():
    class Stored(Autotuner):
        def run(self, *args, **kwargs):
            self.cache[args[1], "int32"] = self.configs[-1]
            return super().run(*args, **kwargs)

    configs = [tilery.Config({"BLOCK": 2}), tilery.Config({"BLOCK": 4})]
    assert launch(Stored(add_block, add_block.arg_names, configs, ["n"], None, None)) == 4


def test_heuristics_and_warmup():
    kernel = tilery.heuristics({"BLOCK": lambda named: tilery.next_power_of_2(named["n"])})(add_block)
    assert launch(kernel, 17) == 32
    out = np.zeros(1, np.int32)
    assert [k.src.constants[2,] for k in tuned(2, 4).warmup(out, 5, grid=(1,))] == [2, 4]
    assert not out.any()
