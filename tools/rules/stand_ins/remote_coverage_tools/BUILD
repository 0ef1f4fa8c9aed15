[
    alias(
        name = name,
        actual = "@ipu_tensorflow_addons//tools/rules:merge_coverage.sh",
        visibility = ["//visibility:public"],
    )
    for name in [
        "coverage_report_generator",
        "lcov_merger",
    ]
]
