"""A profile as a table for the terminal, or as a page."""

from tabulate import tabulate

from toolchain.profiling.device import Profile, Timing
from toolchain.reports.page import render_page


def _list_timings(profile: Profile) -> list[Timing]:
    """Return the rows in display order, with the layers after the network stage."""
    rows = []
    for stage in profile.stages:
        rows += [stage, *profile.layers] if stage.name == "network" else [stage]
    rows += [Timing(f"clip: {name}", profile.cycles[name], ms) for name, ms in profile.ms.items()]
    if profile.ms_per_second is not None:
        rows.append(Timing("a second of listening", profile.cycles_per_second, profile.ms_per_second))
    return [*rows, profile.setup]


def _build_table(profile: Profile) -> tuple[list[str], list[list[str]]]:
    timings = _list_timings(profile)
    columns = {"": [f"{timing.name} ({timing.path})" if timing.path else timing.name for timing in timings]}
    for source in (profile, profile.simulated):
        if source and source.cycles["total"] is not None:
            columns[f"{source.source} cycles"] = [f"{timing.cycles:,}" for timing in _list_timings(source)]
    columns[f"{profile.source} ms"] = [f"{timing.ms:.3f}" for timing in timings]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def _format_sizes(profile: Profile) -> dict[str, str]:
    sizes = {"RAM": profile.ram_bytes, "of which stack": profile.stack_bytes, ".tflite": profile.model_bytes}
    return {name: f"{size:,} B" for name, size in (sizes | {"flash": profile.flash_bytes}).items() if size is not None}


def _format_battery(profile: Profile) -> list[str]:
    if not (battery := profile.battery):
        return []
    days = ", ".join(f"{days:g} days at {hours} h a day" for hours, days in battery.days.items())
    currents = f"{battery.listening_ma:g} mA listening, {battery.asleep_ma:g} mA asleep"
    return [f"Battery, an estimate: {currents}; {battery.capacity_mah:,g} mAh lasts {days}.", battery.basis]


def _format_title(profile: Profile) -> str:
    return f"{profile.model} on {profile.board}: {profile.runtime} runtime, built by {profile.compiler}"


def format_profile(profile: Profile) -> str:
    """Return the profile as text for the terminal."""
    header, rows = _build_table(profile)
    table = tabulate(rows, header, disable_numparse=True, colalign=["left", *["right"] * (len(header) - 1)])
    sizes = "; ".join(f"{name} {size}" for name, size in _format_sizes(profile).items())
    return "\n".join([_format_title(profile), "", table, "", sizes, *profile.notes, *_format_battery(profile)])


def render_profile_page(profile: Profile) -> str:
    """Return the profile as an HTML page."""
    header, rows = _build_table(profile)
    parts = _list_timings(profile)[: len(profile.stages) + len(profile.layers)]
    fractions = [min(1, timing.ms / profile.ms["total"]) for timing in parts]
    return render_page(
        "profile",
        title=_format_title(profile),
        profile=profile,
        header=header,
        rows=rows,
        fractions=fractions,
        sizes=_format_sizes(profile),
        notes=[*profile.notes, *_format_battery(profile)],
    )
