name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@49933ea5288caeca8642d1e84afbd3f7d6820020 # v4.4.0
        if: runner.os == 'Linux'
        with:
          node-version: 22
      # On Linux, a test fails if its program is absent. The runner brings Chromium and systemd.
      - name: Install the programs that tests drive
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends \
            bubblewrap dbus fish gnome-keyring iproute2 postgresql procps zsh
          # Ubuntu otherwise keeps bubblewrap from making a user namespace.
          sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
          scripts/install-hosts
          scripts/install-mcp-peers
          scripts/install-capsule-peers
      - run: scripts/test
