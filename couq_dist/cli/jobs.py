"""`couq submit`, `jobs`, `follow` and `stop`: sweeps on a cluster, through its dashboard."""

from pathlib import Path
from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.options import Overrides, on_ctrl_c, say

DashboardUrl = Annotated[
    str, typer.Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="The dashboard's URL.")
]
JobName = Annotated[str, typer.Argument(help="A job's id, or a sweep's name for its latest job.")]


def submit(
    config: Annotated[
        Path, typer.Argument(help="The sweep's YAML file. Its paths are the cluster's.")
    ],
    address: DashboardUrl,
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="A shared folder or a URI for the results.")
    ] = None,
    overrides: Overrides = None,
    follow: Annotated[bool, typer.Option("--follow", help="Show its log until it ends.")] = False,
    job_id: Annotated[
        str | None, typer.Option(metavar="ID", help="In place of one made from the sweep's name.")
    ] = None,
    runtime_env: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Ray's runtime environment as YAML: pip, env_vars, …"),
    ] = None,
) -> None:
    """Start or resume a sweep on a cluster, and print the job's id and link."""
    cluster = couq_dist.Cluster(address)
    job = cluster.submit(
        config, output=output, overrides=overrides or (), job_id=job_id, runtime_env=runtime_env
    )
    print(job.id, flush=True)
    say(f"Dashboard: {job.url}\nResults: {job.output}")
    if follow or job.status == "failed":
        _follow(cluster, job.id)


def jobs(address: DashboardUrl) -> None:
    """List a cluster's sweeps."""
    from couq_dist.io.text import rows_text

    rows = [
        vars(job) | {"submitted": f"{job.submitted.astimezone():%Y-%m-%d %H:%M}"}
        for job in couq_dist.Cluster(address).jobs()
    ]
    print(rows_text(rows, ["id", "sweep", "status", "submitted", "output"]), end="")


def follow(job: JobName, address: DashboardUrl) -> None:
    """Show a sweep's progress and leaderboard until it ends."""
    cluster = couq_dist.Cluster(address)
    _follow(cluster, cluster.job(job).id)


def stop(job: JobName, address: DashboardUrl) -> None:
    """Stop a sweep. Submitting it again resumes it."""
    stopped = couq_dist.Cluster(address).stop(job)
    say(f"Job {stopped.id} has {stopped.status}.")


def _follow(cluster: "couq_dist.Cluster", job_id: str) -> None:
    with on_ctrl_c(f"Job {job_id} carries on. `couq stop` stops it."):
        for text in cluster.follow(job_id):
            print(text, end="", flush=True)
    job = cluster.job(job_id)
    why = f" {job.detail}" if job.status == "failed" else ""
    say(f"Job {job_id} has {job.status}.{why}")
    raise typer.Exit(0 if job.status == "succeeded" else 1)
