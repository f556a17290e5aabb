"""Compiles with the plan that the estimate likes best."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from npubench.compiler.configuration import CoreSource
from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.defaults import matmul_plans, may_fit
from npubench.compiler.matmul.plan import MatmulPlan
from npubench.compiler.options import Options
from npubench.compiler.pipeline import Design, compile_design
from npubench.simulator.profile import default_profile
from npubench.toolchains.defaults.candidates import Numbers, Plans, l2_blocks, outlines, refinements
from npubench.toolchains.defaults.estimate import estimate_us, rough_us, shim_tasks
from npubench.workloads.operations import Matmul, Operation

_ESTIMATED, _REFINED = 1000, 24  # outlines
_TRIED = 3  # plans, since a strategy can make one illegal
# As factors on an estimate. A gain must be clear to be worth leaving the compiler's plain plan,
# and clearer if the host must then pad more, which no latency includes.
_DOUBT, _MORE_PADDING = 1.04, 1.04
# Of plans that tie, the one on more cores loses less if a kernel is slower than modelled.
_SPREAD = 0.02
# Of L2 blocks this close to the best for a given tile, the one with less control code wins.
_TIE = 1.025
# What the choice depends on. So the variants of a sweep over strategies share one plan.
_LAYOUTS = ("a_layout", "b_layout", "c_layout")
_CONSIDERED = ("device", "grid", "batch_groups", "tile", "kernel", *_LAYOUTS)
_GEOMETRY = ("grid", "batch_groups", "tile", "l2_m", "l2_n", "l2_k")


def compile_with_defaults(
    operation: Operation, asked: Options, code: CoreSource | None = None
) -> Design:
    """Where no plan should beat it, or none is legal, the compiler fills in the keys by itself."""
    choose = _CHOOSERS.get(operation.op)
    for options in choose(operation, asked) if choose else ():
        with suppress(IllegalError):
            return compile_design(operation, options, code)
    return compile_design(operation, asked, code)


def _for_matmul(matmul: Matmul, asked: Options) -> Iterator[Options]:
    if asked.l2_layout == "xor" or asked.l2_m or asked.l2_n or asked.l2_k:
        return
    chosen = _GEOMETRY if asked.tile else (*_GEOMETRY, "depth_ab", "depth_c")
    for plan in _best_plans(matmul, Options(**{key: getattr(asked, key) for key in _CONSIDERED})):
        yield replace(
            asked, **{key: getattr(asked, key) or getattr(plan.options, key) for key in chosen}
        )


_CHOOSERS: dict[str, Callable[[Any, Options], Iterator[Options]]] = {"matmul": _for_matmul}


@lru_cache(maxsize=256)
def _best_plans(matmul: Matmul, asked: Options) -> tuple[MatmulPlan, ...]:
    """By the device's own profile, so that a case compiles to the same bytes on every machine."""
    plain, profile = next(matmul_plans(matmul, asked)), default_profile(asked.device)
    layouts = [getattr(asked, key) for key in _LAYOUTS]

    def cost(plans: Plans) -> Numbers:
        pads_more = np.prod(plans.padded(matmul), axis=0) > np.prod(plain.padded.shape[-3:])
        pads_more |= -(matmul.batch or 1) % plans.groups > -(matmul.batch or 1) % plain.groups
        latency_us = estimate_us(plans, matmul, layouts, plain.kernel, profile)
        if asked.tile:
            least, tasks = latency_us.min(), shim_tasks(plans, matmul, layouts, profile)
            latency_us = np.where(latency_us < least * _TIE, least + tasks / 100, latency_us)
        cores = plans.groups * plans.rows * plans.columns
        return np.asarray(latency_us * np.where(pads_more, _MORE_PADDING, 1) / cores**_SPREAD)

    if asked.tile:
        plans = l2_blocks(plain)
    else:
        plans = outlines(matmul, asked)
        plans = plans.at(_in_order(rough_us(plans, matmul, plain.kernel, profile))[:_ESTIMATED])
        plans = refinements(plans.at(_in_order(cost(plans))[:_REFINED]), matmul, asked)
    with_plain = cost(Plans(*np.hstack([plans, Plans.of(plain)])))
    costs, to_beat = with_plain[:-1], with_plain[-1] / _DOUBT
    best: list[MatmulPlan] = []
    for index in _in_order(costs):
        if costs[index] > to_beat or len(best) == _TRIED:
            break
        if (plan := plans.plan(index, matmul, asked)) not in best and may_fit(plan):
            best.append(plan)
    return tuple(best)


def _in_order(costs: Numbers) -> Numbers:
    """Rounded, so that the last bit of a processor's arithmetic decides nothing."""
    return np.argsort(costs.round(3), kind="stable")
