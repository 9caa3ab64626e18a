"""Toolchains under the home, laid out as their installers do it, with stand-in programs."""

import pytest

PROGRAM = "#!/bin/sh\necho ran\n"
# name: its program, a script that uses it, other files that it needs, and its credentials
TOOLCHAINS = {
    "rust": (".cargo/bin/cargo",
             'cat "$CARGO_HOME/registry/a" "$RUSTUP_HOME/toolchains/a" && cargo',
             [".cargo/registry/a", ".rustup/toolchains/a"],
             [".cargo/credentials.toml", ".cargo/config.toml"]),
    "node": (".nvm/versions/node/v9/bin/node",
             '. "$NVM_DIR/nvm.sh" && "$NVM_DIR"/versions/node/v9/bin/node',
             [".nvm/nvm.sh"], [".npmrc", ".nvm/versions/node/v9/etc/npmrc"]),
    "go": ("go/bin/gopls", 'cat "$GOMODCACHE/a.test/b" && test -d "$GOROOT/src" && gopls',
           ["sdk/go1/src/runtime/proc.go", "go/pkg/mod/a.test/b", "go/pkg/mod/cache/download/a"],
           ["go/pkg/mod/cache/vcs/a/config", "go/src/private/main.go"]),
    "uv": (".local/bin/uv", 'cat "$UV_PYTHON_INSTALL_DIR/cpython/a" && uv',
           [".local/share/uv/python/cpython/a"],
           [".local/share/uv/credentials/credentials.toml", ".local/bin/private"]),
    "conda": ("miniforge3/condabin/conda",
              'cat "$(dirname "$(command -v conda)")/../envs/a/lib/b" && conda',
              ["miniforge3/envs/a/lib/b"],
              ["miniforge3/.condarc", "miniforge3/envs/a/conda-meta/state"]),
    "sdkman": (".sdkman/candidates/java/current/bin/java", 'test -d "$JAVA_HOME" && java', [],
               [".m2/settings.xml", ".sdkman/etc/config"]),
}


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_it_runs_read_only_and_without_its_credentials(me, name):
    program, code, needed, credentials = TOOLCHAINS[name]
    program = me.write(program, PROGRAM, 0o755)
    for path in needed:
        me.write(path, "")
    secrets = [me.write(path, "secret") for path in credentials]
    gate = me.serve("--approve", "all", "--toolchain", name)
    result = gate.submit(f'{code}; cat "$@"; echo >> {program} && echo wrote', "--", *secrets)
    assert result["stdout"] == "ran\n", result


@pytest.mark.parametrize("name, words", [("cobol", "one of rust, node"), ("rust", "not installed")])
def test_an_unknown_or_absent_one_stops_the_gate(me, name, words):
    done = me.run("serve", "--toolchain", name)
    assert done.returncode == 125 and words in done.stderr
