repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and buildifier
        entry: bash .ci/lint --fix
        language: system
        pass_filenames: false
