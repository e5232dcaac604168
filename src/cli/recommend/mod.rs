//! `cgsight recommend`.

mod sizing;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::config::Kubeconfig;

use super::Outcome;
use super::console::{Console, Tone};
use super::edits::{self, EditArgs};
use super::source::InStoreArgs;
use crate::admission::objects::Side;
use crate::analysis::advice::{Change, Owner};
use crate::gitops::{Plan, Repository, Target};
use crate::kubernetes::{self, ClusterArgs};
use crate::model::text::{self, parse_duration};
use crate::recommend::output::{self, Line};
use crate::recommend::{
    self, Inclusion, Prices, Report, Request, Requirement, Scope, Status, Window,
};
use crate::remote::prometheus::ConnectionArgs;
use sizing::SizingArgs;

const SHORTEST_WINDOW: Duration = Duration::from_secs(5 * 60);
const LONGEST_WINDOW: Duration = Duration::from_secs(366 * 86_400);
const LEGEND: &str = "Figures are request/limit, with a dash for none. --explain shows how each was \
    reached, and -o wide what VPA and KRR would advise.";

const EXAMPLES: &str = "\
Examples:
  cgsight recommend --prometheus http://localhost:9090
  cgsight recommend --prometheus http://localhost:9090 -n shop --workload web --explain
  cgsight recommend --prometheus http://localhost:9090 --read-cluster -o patch > resize.sh
  cgsight recommend --prometheus http://localhost:9090 --read-cluster --write . -o markdown > pull-request.md
  cgsight recommend --prometheus http://localhost:9090 --group-by team --price-cpu 0.03 --price-memory 0.004 -o html > report.html
  cgsight recommend --prometheus https://mimir.example/prometheus -H 'X-Scope-OrgID: ops' --cluster eu-1

Exit status: 0 advice was given, 1 none could be, the data is partial or an edit was refused,
2 bad usage or no connection.";

/// Advise requests and limits from the history in Prometheus. Changes no cluster.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How much history to read
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = parse_window)]
    window: Duration,

    /// When the window ends, such as 2026-01-31T12:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = parse_time)]
    end: Option<Timestamp>,

    /// Only this namespace; may be repeated
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    namespace: Vec<String>,

    /// Leave this namespace out; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    exclude_namespace: Vec<String>,

    /// Only the workloads with these labels, such as team=shop,tier!=db
    #[arg(short = 'l', long, value_name = "SELECTOR", value_delimiter = ',')]
    selector: Vec<Requirement>,

    /// Only the workloads of this name; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workload: Vec<String>,

    /// The format; JSON, CSV and patches put their summary on stderr
    #[arg(
        short,
        long,
        value_enum,
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: Format,

    /// In place of the table, show how each number was reached
    #[arg(long)]
    explain: bool,

    /// Also write a patch file for each workload here, for kubectl or kustomize
    #[arg(long, value_name = "DIR")]
    patch_dir: Option<PathBuf>,

    /// Also patch what is otherwise left out; may be repeated
    #[arg(long, value_enum, value_name = "KIND", value_delimiter = ',')]
    include: Vec<Inclusion>,

    #[command(flatten)]
    edits: EditArgs,

    #[command(flatten)]
    sizing: SizingArgs,

    #[command(flatten)]
    totals: FleetArgs,

    #[command(flatten)]
    connection: ConnectionArgs,

    #[command(flatten)]
    in_store: InStoreArgs,

    /// How many queries to run at once
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS_CONCURRENCY",
        value_name = "N",
        default_value_t = 4
    )]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,

    /// Read pod templates, LimitRanges, quotas and HPAs from the API server; implied by the next two
    #[arg(long, help_heading = "Kubernetes")]
    read_cluster: bool,

    #[command(flatten, next_help_heading = "Kubernetes")]
    api: ClusterArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
struct FleetArgs {
    /// Show only the totals of what is requested, used and freed
    #[arg(long, conflicts_with = "explain")]
    fleet: bool,

    /// Also add up by this label of the workloads, their pods or their namespaces
    #[arg(long, value_name = "LABEL", value_parser = recommend::parse_key)]
    group_by: Option<String>,

    /// What one core costs for an hour, in any currency
    #[arg(long, value_name = "PRICE", value_parser = parse_price)]
    price_cpu: Option<f64>,

    /// What one GiB costs for an hour
    #[arg(long, value_name = "PRICE", value_parser = parse_price)]
    price_memory: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    /// One line for each container, with the figures of VPA and KRR
    Wide,
    Json,
    Csv,
    /// One page with totals and charts, to send to a team
    Html,
    /// The text of a pull request
    Markdown,
    /// A shell script with a kubectl command for each workload
    Patch,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let request = args.request()?;
    let client = args.connection.client()?;
    if let Some(directory) = &args.patch_dir {
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
    }
    let repository = args.edits.open()?;
    let mut report = kubernetes::runtime()?.block_on(async {
        let cluster = if args.reads_cluster() {
            Some(args.api.client().await?)
        } else {
            None
        };
        recommend::run(&client, cluster.as_ref(), &request).await
    })?;
    if let Some(directory) = &args.patch_dir {
        let written = output::write_patch_files(directory, &report)?;
        writeln!(
            io::stderr(),
            "Patch files written to {}: {written}",
            directory.display()
        )?;
    }
    let plan = repository
        .map(|it| edit(&args.edits, &it, &mut report))
        .transpose()?;
    match &plan {
        Some(plan) if args.output == Format::Markdown => {
            args.write(&report)?;
            write!(io::stdout(), "{}", args.edits.markdown(plan))?;
        }
        Some(plan) if args.edits.only_shows() => {
            edits::print_diff(plan)?;
            summarize(&report)?;
        }
        _ => args.write(&report)?,
    }
    let is_refused = plan.is_some_and(|plan| plan.refusals().next().is_some());
    let has_advice = report.rows.iter().any(|row| row.status != Status::Refused);
    Ok(if has_advice && report.failures.is_empty() && !is_refused {
        Outcome::Fine
    } else {
        Outcome::Findings
    })
}

/// A row whose edit is refused is left out, so that the totals count only what is written.
fn edit(edits: &EditArgs, repository: &Repository, report: &mut Report) -> anyhow::Result<Plan> {
    let targets = Vec::from_iter(report.rows.iter().map(|row| {
        let (cpu, memory) = (&row.cpu, &row.memory);
        let cores = [cpu.current_request_cores, cpu.current_limit_cores];
        let bytes = [memory.current_request_bytes, memory.current_limit_bytes];
        let mut running = edits::amounts(cores, bytes);
        running.retain(|it| row.requests_are_known || it.side == Side::Limits);
        let nothing = || Change::of(Owner::Container(row.container.clone()));
        Target {
            namespace: row.namespace.clone(),
            kind: row.workload_type.clone(),
            name: row.workload.clone(),
            change: row.change().unwrap_or_else(nothing),
            running,
        }
    }));
    let plan = edits.carry_out(repository, &targets)?;
    for (row, target) in report.rows.iter_mut().zip(&targets) {
        if let Some((_, why)) = plan.refusals().find(|(refused, _)| *refused == target) {
            row.left_out = Some(why.into());
        }
    }
    Ok(plan)
}

fn summarize(report: &Report) -> io::Result<()> {
    let write = |line: &String| writeln!(io::stderr(), "{}", text::printable(line));
    output::summary_lines(report).iter().try_for_each(write)
}

impl Args {
    fn reads_cluster(&self) -> bool {
        self.read_cluster || self.api.kubeconfig.is_some() || self.api.context.is_some()
    }

    fn request(&self) -> anyhow::Result<Request> {
        let totals = &self.totals;
        ensure!(
            !totals.fleet
                || !matches!(self.output, Format::Patch | Format::Html | Format::Markdown),
            "--fleet goes with -o table, json or csv; the HTML page has the totals already"
        );
        ensure!(
            !self.edits.only_shows() || matches!(self.output, Format::Table | Format::Markdown),
            "--diff prints the edits in place of the report; leave out -o, or use -o markdown"
        );
        // A whole minute lets a caching query front end reuse its answers.
        let now = Timestamp::now().as_second() / 60 * 60;
        let end = self.end.map_or(now, Timestamp::as_second);
        let without_kind = |name: &String| name.rsplit('/').next().unwrap_or(name).to_owned();
        let prices = totals.price_cpu.or(totals.price_memory).map(|_| Prices {
            per_core: totals.price_cpu.unwrap_or(0.0),
            per_gib: totals.price_memory.unwrap_or(0.0),
        });
        Ok(Request {
            window: Window::new(end, self.window.as_secs() as i64),
            scope: Scope {
                cluster_label: self.in_store.cluster_label.clone(),
                cluster: self.in_store.cluster.clone(),
                namespaces: Vec::from_iter(BTreeSet::from_iter(self.namespace.clone())),
                excluded_namespaces: self.exclude_namespace.clone(),
            },
            workloads: self.workload.iter().map(without_kind).collect(),
            selector: self.selector.clone(),
            rules: self.sizing.rules(self.window)?,
            included: self.include.clone(),
            startup_seconds: self.sizing.startup.as_secs() as i64,
            concurrency: self.concurrency.into(),
            group_by: totals.group_by.clone(),
            prices,
            wants_charts: self.output == Format::Html,
        })
    }

    /// The context that was read, or else the cluster's name in the store. Empty if there is neither.
    fn guarded_context(&self) -> String {
        let current = || {
            let file = self.api.kubeconfig.as_ref();
            let config = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
            config.ok()?.current_context
        };
        let read = || self.reads_cluster().then(current).flatten();
        let context = self.api.context.clone().or_else(read);
        context
            .or(self.in_store.cluster.clone())
            .unwrap_or_default()
    }

    fn write(&self, report: &Report) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        let is_text = matches!(self.output, Format::Table | Format::Wide);
        let mut lines = Vec::new();
        match (self.output, self.totals.fleet) {
            (Format::Table | Format::Wide, true) => {}
            _ if is_text && self.explain => output::write_explanation(&mut out, report)?,
            (Format::Table, _) => lines = output::overview_lines(report),
            (Format::Wide, _) => output::write_wide_table(&mut out, report)?,
            (Format::Json, true) => output::write_fleet_json(&mut out, report)?,
            (Format::Json, _) => output::write_json(&mut out, report)?,
            (Format::Csv, true) => output::write_fleet_csv(&mut out, report)?,
            (Format::Csv, _) => output::write_csv(&mut out, report)?,
            (Format::Html, _) => output::write_html(&mut out, report)?,
            (Format::Markdown, _) => output::markdown::write_markdown(&mut out, report)?,
            (Format::Patch, _) => output::write_script(&mut out, report, &self.guarded_context())?,
        }
        out.flush()?;
        if !is_text {
            return summarize(report);
        }
        let summary = output::summary_lines(report);
        let legend = (!lines.is_empty()).then(|| Line::Text(LEGEND.into()));
        if !self.explain {
            lines.extend(output::fleet_lines(report)?);
        }
        lines.push(Line::Heading("Summary".into()));
        lines.extend(summary.into_iter().map(Line::Text).chain(legend));
        print(&lines)
    }
}

fn print(lines: &[Line]) -> io::Result<()> {
    let mut console = Console::stdout();
    lines.iter().enumerate().try_for_each(|line| match line {
        (0, Line::Heading(title)) => console.line(Tone::Strong, title),
        (_, Line::Heading(title)) => console.heading(title),
        (_, Line::Row(row)) => writeln!(io::stdout(), "{}", text::printable(row)),
        (_, Line::Note(note)) => console.bullet(Tone::Plain, note),
        (_, Line::Text(text)) => console.line(Tone::Plain, text),
    })
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let window = parse_duration(text)?;
    (SHORTEST_WINDOW..=LONGEST_WINDOW)
        .contains(&window)
        .then_some(window)
        .ok_or("must be from 5m to 366d".into())
}

fn parse_time(text: &str) -> Result<Timestamp, String> {
    text.parse()
        .map_err(|_| "expected a time with its zone, such as 2026-01-31T12:00:00Z".into())
}

fn parse_price(text: &str) -> Result<f64, String> {
    let price = text.trim().parse().ok();
    let price = price.filter(|price| (0.0..=1e9).contains(price));
    price.ok_or("expected a plain number that is not negative, such as 0.031".into())
}
