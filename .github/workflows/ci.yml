name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 3 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04 # which has the browsers and g++ that .ci/run would install as root
    timeout-minutes: ${{ github.event_name == 'schedule' && 90 || 25 }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.12
            3.13
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: .ci/run ${{ github.event_name == 'schedule' && 'all' || '' }}
