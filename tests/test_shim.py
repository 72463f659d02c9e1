"""The `ptoas` that `ptoplan shim` writes."""

import os
import re
import subprocess
import sys

import pytest

from ptoplan import cli, shim

KERNEL = """
!T = !pto.tile_buf<vec, 8x64xf32>
!P = !pto.partition_tensor_view<8x64xf32>
func.func @copy(%from: !P, %to: !P) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %at = arith.constant 4096 : i64
  %tile = pto.alloc_tile : !T
  pto.tload ins(%from : !P) outs(%tile : !T)
  pto.tstore ins(%tile : !T) outs(%to : !P) loc("model.py":7:3)
  return
}
"""
PLACED = KERNEL.replace("alloc_tile", "alloc_tile addr = %at")


@pytest.fixture
def ptoas(tmp_path, capfd, monkeypatch):
    """Runs the shim in this process, and gives its status, output and messages."""
    monkeypatch.delenv(shim.OWN_FLAGS, raising=False)

    def run(*flags, text=KERNEL):
        (tmp_path / "k.pto").write_text(text)
        return shim.main([str(tmp_path / "k.pto"), *flags]), *capfd.readouterr()

    return run


def test_the_written_command_serves_pyptos_call_from_an_awkward_path(tmp_path, monkeypatch):
    python = tmp_path / "it's $(a) python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    assert cli.main(["shim", str(tmp_path / "root")]) == cli.main(["shim", str(tmp_path / "root")]) == 0
    (tmp_path / "k 1.pto").write_text(PLACED)
    (tmp_path / "shlex.py").write_text("raise SystemExit('the working folder is on the path')")
    command = [tmp_path / "root/ptoas", "k 1.pto", "-o", "k.cpp", "--enable-insert-sync", "--pto-level=level3"]
    dumps = ["--mlir-print-ir-after-all", "--mlir-print-ir-module-scope", "--mlir-print-ir-tree-dir=stages"]
    subprocess.run([*command, *dumps, "--pto-arch", "a3"], cwd=tmp_path, check=True)
    assert "set_flag(PIPE_MTE2, PIPE_MTE3" in (tmp_path / "k.cpp").read_text()
    assert "pto.set_flag" in max((tmp_path / "stages").iterdir()).read_text()


def test_a_real_ptoas_is_not_overwritten(tmp_path, capfd):
    (tmp_path / "ptoas").write_text("the real one")
    assert cli.main(["shim", str(tmp_path)]) == 1
    assert (tmp_path / "ptoas").read_text() == "the real one"
    assert "error:" in capfd.readouterr().err


def test_the_version_is_the_one_that_pypto_asks_for(ptoas):
    assert re.fullmatch(r"ptoas 0\.80\nptoplan \S+\n", ptoas("--version")[1])


@pytest.mark.parametrize("flags", [(), ("--enable-insert-sync=false",)])
def test_without_a_sync_flag_nothing_is_inserted_and_a_race_is_a_warning(ptoas, flags):
    status, cpp, messages = ptoas(*flags)
    assert (status, "set_flag" in cpp, "pipe_barrier" in cpp) == (0, False, False)
    assert "model.py:7:3: warning: race" in messages


@pytest.mark.parametrize("flag", ["-enable-insert-sync", "--enable-graph-sync-solver", "--enable-bufid_sync=1"])
def test_every_sync_algorithm_maps_to_ours(ptoas, flag):
    assert ptoas(flag, "--plan-memory-impl", "modern", "--pto-backend=emitc") == ptoas("--enable-insert-sync")
    assert "wait_flag" in ptoas(flag)[1]


@pytest.mark.parametrize(("text", "flags"), [(PLACED, ()), (KERNEL, ("--pto-level=level3",))])
def test_level_rules_hold_and_a_failure_leaves_the_output_alone(ptoas, tmp_path, text, flags):
    (tmp_path / "k.cpp").write_text("old")
    status, _, messages = ptoas("-o", str(tmp_path / "k.cpp"), *flags, text=text)
    assert status == 1 and re.search(r"k\.pto:6:\d+: error:.*addr", messages)
    assert (tmp_path / "k.cpp").read_text() == "old"


@pytest.mark.parametrize("flag", ["--pto-backend=vpto", "--enable-op-fusion", "--emit-vpto", "--pto-arch"])
def test_what_we_lack_is_refused_by_name(ptoas, flag):
    status, cpp, messages = ptoas(flag)
    assert (status, cpp) == (2, "")
    assert "error:" in messages and flag in messages


def test_dumps_go_to_standard_error_without_a_folder(ptoas):
    status, ir, messages = ptoas("--emit-pto-ir", "--enable-insert-sync", "--mlir-print-ir-after=pto-plan-memory")
    assert status == 0 and "addr = " in ir and ir in messages


def test_our_own_options_come_from_the_environment(ptoas, monkeypatch):
    flags = "--enable-insert-sync", "--pto-level=level3"
    assert "(uint64_t)4096" in ptoas(*flags, text=PLACED)[1]
    monkeypatch.setitem(os.environ, shim.OWN_FLAGS, "--replan --objective 'memory'")
    assert "(uint64_t)0" in ptoas(*flags, text=PLACED)[1]
