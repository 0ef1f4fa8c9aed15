filegroup(
    name = "coverage_report_generator",
    visibility = ["//visibility:public"],
)
