import json
from collections import defaultdict

import pytest
from click.testing import CliRunner

from tests.datasets.sounds import write_noise_clips
from toolchain.cli import main
from toolchain.datasets.grouping import GroupRule, group_by_pattern, group_by_source
from toolchain.datasets.leakage import describe_ambiguous_sources
from toolchain.datasets.loader import load_dataset
from toolchain.datasets.segmentation import extract_clips
from toolchain.datasets.source_names import parse_paths
from toolchain.datasets.splits import split_holdout
from toolchain.errors import ToolchainError

SITES = ["oak", "ash", "elm", "fir", "yew", "birch"]
CLIP_ATTRIBUTES = {
    "quality": ["good", "faint", "overlapping", "good"],
    "call_type": ["trill", "buzz", "whistle", "chip"],
    "effect": ["orig", "pitch", "stretch", "reverb"],
    "unknown": ["zip", "warble", "tek", "seet"],
}


def generate_sources(template):
    """Return the source number of each path: 2 classes x 6 sources x 4 clips."""
    sources = {}
    for label, code in (("wren", "EUWR"), ("background", "NOIS")):
        for source, site in enumerate(SITES, 1):
            for index, letter in enumerate("abcd"):
                fields = {key: values[index] for key, values in CLIP_ATTRIBUTES.items()}
                fields |= {"label": label, "code": code, "source": source, "site": site, "letter": letter}
                score, timestamp = 537 + 37 * index + source, 1714539601 + 86400 * source + index
                name = template.format(**fields, clip=index + 1, score=score, timestamp=timestamp)
                sources[f"{label}/{name}.wav"] = source
    return sources


def get_ambiguity_messages(names):
    paths, notes = parse_paths(list(names)), []
    return list(describe_ambiguous_sources(paths, group_by_source(paths), notes)), notes


def get_group_names(clip_names, recording_names=(), **options):
    groups = group_by_source(parse_paths(clip_names, recording_names, **options))
    return [groups[name].name for name in (*clip_names, *recording_names)]


@pytest.mark.parametrize(
    "template",
    [
        "0.{score}_{clip}_2024050{source}_050000_{clip}.0s_9.0s",
        "0.{score}_{clip}_{site}_{clip}.0s_9.0s",
        "sel.0{clip}.ch01.2024050{source}.05000{clip}.00",
        "sel.0{clip}.ch01.24050{source}.05000{clip}.00",
        "XC24089{source}/{clip}",
        "0{clip}-XC24089{source}",
        "{label}_xc24089{source}_{clip}",
        "ML1234567{source}_{clip}",
        "{source}48213_{clip}",
        "{site}/20240501_050000_{clip}",
        "{site}/2024050{clip}_050000",
        "clips/{site}/day{clip}/{clip}",
        "2024-05-0{source}/05000{clip}",
        "{site}_00{clip}",
        "{label}_{site}_{clip}",
        "00{clip}_{site}",
        "{site} ({clip})",
        "{site}_{letter}",
        "type{letter}/{site}_{clip}",
        "song/{site}_2024050{clip}_050000",
        "S4A0{source}_2024050{clip}_050000",
        "167773802{source}.24050{clip}050000",
        "site_{source}_2024050{clip}_050000",
        "clip{score}_2024050{source}_050000",
        "{label}-{clip}7-2024-05-0{source}-birdnet-05:06:0{clip}",
        "0{source}-05-2024_{clip}",
        "{timestamp:X}_{clip}",
        "{clip}_{timestamp}",
        "a3f9c{source}e71b_{clip}",
        "rec{source}_{clip}",
        "{quality}/2024050{source}_050000_{clip}",
        "{quality}/rec{source}_{clip}",
        "{call_type}_2024050{source}_050000",
        "05{clip}000_2024050{source}",
        "000{clip}_2024050{source}_050000",
        "2024/05/0{source}/05{clip}000",
        "{code}_SM{source}_2024050{clip}_050000",
        "{code}_{site}_{clip}",
        "{site}_{code}_{clip}",
        "{code}_{source}_{clip}",
        "clip_{clip}_{site}",
        "seg{clip}_rec{source}",
        "{clip}.0_9.0_{site}",
        "{site}_{effect}",
        "{site}_a{letter}",
        "{effect}_rec00{source}",
    ],
)
def test_each_source_is_one_group_across_classes(template):
    sources = generate_sources(template)
    sources_by_group = defaultdict(set)
    for name, group in group_by_source(parse_paths(list(sources))).items():
        assert group.rule is not GroupRule.UNIDENTIFIED
        sources_by_group[group.name].add(sources[name])
    assert sorted(map(sorted, sources_by_group.values())) == [[source] for source in range(1, 7)]


@pytest.mark.parametrize("template", ["XC{}", "ZOOM{:04}", "rec{}", "pond {}", "24089{}"])
def test_recording_in_two_classes_is_one_group(template):
    groups = get_group_names([f"{label}/{template.format(n)}.wav" for label in ("wren", "noise") for n in range(6)])
    assert groups[:6] == groups[6:]
    assert len(set(groups)) == 6


@pytest.mark.parametrize("template", ["XC1{n:03}_{clip}", "2408{n:02}_{clip}", "2408{n:02}", "Wren-2408{n:02}_{clip}"])
def test_consecutive_xeno_canto_numbers_are_not_joined(template):
    names = {f"wren/{template.format(n=n, clip=clip)}.wav" for n in range(80) for clip in (1, 2)}
    assert len(set(get_group_names(sorted(names)))) == 80


@pytest.mark.parametrize(
    "template",
    [
        "{unknown}/2024050{source}_050000_{clip}",
        "{unknown}/rec{source}_{clip}",
        "{unknown}/0{source}_{clip}",
        "{unknown}_2024050{source}_050000",
        "{unknown}_rec00{source}",
        "{site}_{unknown}_0",
        "frame{clip}_{site}",
        "{clip}_24089{source}",
        "2024050{clip}_050000_{site}",
    ],
)
def test_identifier_that_spans_groups_gives_a_leak_warning(template):
    [warning], _ = get_ambiguity_messages(generate_sources(template))
    assert "inflated by leakage" in warning


@pytest.mark.parametrize(
    ("template", "note_count"),
    [
        ("{site}/2024050{clip}_050000", 1),
        ("S4A0{source}_2024050{clip}_050000", 1),
        ("{site}/{clip}", 0),
        ("0.{score}_{clip}_{site}_{clip}.0s_9.0s", 0),
        ("{code}_{site}_a{letter}", 0),
        ("{label}-{clip}7-2024-05-0{source}-birdnet-05:06:0{clip}", 0),
    ],
)
def test_distinct_sources_give_no_leak_warning(template, note_count):
    warnings, notes = get_ambiguity_messages(generate_sources(template))
    assert (warnings, len(notes)) == ([], note_count)


def test_source_numbers_are_grouped_in_runs_across_classes():
    names = [f"wren/W_{song:03}_{site}.wav" for song in [*range(1, 41), *range(75, 95)] for site in "AB"]
    groups = get_group_names([*names, "noise/W_012_C.wav"])
    assert list(dict.fromkeys(groups)) == ["W_1..10", "W_11..20", "W_21..30", "W_31..40", "W_75..84", "W_85..94"]
    assert groups[-1] == "W_11..20"


def test_counters_of_different_directories_are_unrelated():
    names = [f"{split}/noise/{n}.wav" for split in ("train", "val") for n in range(4)]
    assert len(set(get_group_names(names, is_split=True))) == 8


def test_constant_number_is_skipped():
    names = [f"93-04{day}-{hour}.wav" for day in (1, 2) for hour in (6, 7)]
    assert get_group_names([], names) == ["93-41", "93-41", "93-42", "93-42"]


def test_annotated_recordings_are_grouped_by_day_unless_there_are_five_sites():
    names = ["a1/S4A_20190522_060000.wav", "b1/2019-05-22T07.wav", "a1/20190523060000.wav"]
    assert get_group_names([], names) == ["2019-05-22", "2019-05-22", "2019-05-23"]
    assert get_group_names([], [f"{site}/20190522.wav" for site in SITES]) == SITES


def test_pattern_overrides_default_rules():
    groups = group_by_pattern(["a/x_1.wav", "b/x_2.wav", "c.wav"], r"/(\w)_")
    assert list(groups.values()) == [("x", "pattern"), ("x", "pattern"), ("c.wav", "unidentified")]
    with pytest.raises(ToolchainError, match="matches no file"):
        group_by_pattern(["a.wav"], "site")
    with pytest.raises(ToolchainError, match="not a regular expression"):
        group_by_pattern(["a.wav"], "(")


@pytest.mark.parametrize("template", ["{}", "clip_{}", "wren_{}", "{}f3a9c2e71b04", "1{}000"])
def test_unidentified_sources_give_a_leak_warning(tmp_path, template):
    write_noise_clips(tmp_path, *(f"wren/{template.format(n)}.wav" for n in range(4)))
    assert "4 of 4 files (wren) cannot be told apart" in load_dataset(tmp_path).leak_warnings[0]
    assert load_dataset(tmp_path, group=".+").leak_warnings == ()


def test_class_with_one_source_is_held_out_in_segments_with_a_warning(tmp_path):
    names = [*(f"wren/XC1_{n}.wav" for n in range(10)), "noise/XC2.wav", "noise/XC3.wav"]
    dataset = load_dataset(write_noise_clips(tmp_path, *names))
    assert "All clips of wren come from one source" in dataset.leak_warnings[0]
    holdout = split_holdout(extract_clips(dataset.train, 1), fraction=0.2, seed=0)[1]
    first, second = (int(clip.name_fields[1]) for clip in holdout if clip.labels)
    assert second == first + 1


def test_data_check_reports_labels_counts_groups_and_unreadable_files(tmp_path):
    write_noise_clips(tmp_path, "wren/XC1_0.wav", "wren/XC1_1.wav", "wren/XC2.wav", "noise/XC1.wav", "noise/XC3.wav")
    result = CliRunner().invoke(main, ["data", "check", str(tmp_path), "--json"])
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["labels"], summary["background"]) == (0, ["wren"], "noise")
    assert summary["counts"]["all"]["wren"] == {"clips": 3, "recordings": 0, "annotations": 0, "groups": 2}
    assert summary["groups"]["noise/XC1.wav"] == summary["groups"]["wren/XC1_1.wav"] == "XC1"
    (tmp_path / "wren/XC4.wav").write_text("not audio")
    result = CliRunner().invoke(main, ["data", "check", str(tmp_path)])
    assert (result.exit_code, "recording id (6 files)" in result.stdout, "XC4.wav" in result.stderr) == (1, True, True)
