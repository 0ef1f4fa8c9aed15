[
    filegroup(
        name = name,
        srcs = ["merge_coverage.sh"],
        visibility = ["//visibility:public"],
    )
    for name in [
        "coverage_report_generator",
        "lcov_merger",
    ]
]
