# Runs the tests on the IPU model, and publishes their JUnit file. It has been
# checked with actionlint, but has not been run on GitHub.
#
# Set the repository variable IPU_ADDONS_REPOSITORY to the OWNER/NAME of your
# copy of ipu_tensorflow_addons.
name: Tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ipu-model:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: projects/tagger
    steps:
      # These two put the toolkit at ../.., where MODULE.bazel expects it too.
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.IPU_ADDONS_REPOSITORY }}
      - uses: actions/checkout@v4
        with:
          path: projects/tagger
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "../..[tensorflow,testing]" -r requirements.txt
      - run: pytest --ipu-model --junitxml=junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: projects/tagger/junit.xml
