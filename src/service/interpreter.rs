//! The Python that runs a project's templates: this program's own, or one that the operator names.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{TOKEN_VARIABLE, WEBHOOK_SECRET_VARIABLE};
use crate::crawl::Host;
use crate::worker::messages::RELEASE;

/// As in any other run of the command, the current directory is not on the import path.
const PROLOGUE: &str = "import sys; sys.path[:] = filter(None, sys.path)";
const START: &str = "import netweir.__main__ as m; m.main()";
/// The module tells this package from another of the same name.
const IDENTIFY: &str = "import netweir._process; print(netweir.__version__)";

const IDENTIFY_LIMIT: Duration = Duration::from_secs(20);

pub enum Interpreter {
    Own(&'static dyn Host),
    Other(PathBuf),
}

impl Interpreter {
    /// The `netweir` command, as this interpreter runs it.
    pub(super) fn command(&self) -> Command {
        match self {
            Interpreter::Own(host) => host.relaunch(),
            Interpreter::Other(program) => python(program, START),
        }
    }

    /// Refuses an interpreter that lacks this release of the package.
    pub(super) async fn check(&self) -> Result<(), String> {
        let Interpreter::Other(program) = self else {
            return Ok(());
        };
        let name = program.display();
        let mut command = tokio::process::Command::from(python(program, IDENTIFY));
        command.env_remove(TOKEN_VARIABLE).stdin(Stdio::null());
        command.env_remove(WEBHOOK_SECRET_VARIABLE);
        let output = tokio::time::timeout(IDENTIFY_LIMIT, command.kill_on_drop(true).output());
        let output = (output.await)
            .map_err(|_| format!("{name} did not answer; give --python a Python interpreter"))?
            .map_err(|cause| format!("cannot run {name}, which --python names: {cause}"))?;
        let last_line = |bytes| {
            let text = String::from_utf8_lossy(bytes);
            text.lines().next_back().map(str::to_owned)
        };
        let problem = match last_line(&output.stdout).filter(|_| output.status.success()) {
            Some(release) if release == RELEASE => return Ok(()),
            Some(release) => format!("has Netweir {release}, not {RELEASE}"),
            None => {
                let why = last_line(&output.stderr).unwrap_or_else(|| output.status.to_string());
                format!("cannot import Netweir {RELEASE} ({why})")
            }
        };
        Err(format!(
            "{name} {problem}; install this release with `{name} -m pip install SOURCE`, where \
             SOURCE is the path of its checkout or git+URL of its repository \
             (the package of that name on PyPI is another program)"
        ))
    }
}

fn python(program: &Path, code: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-c", &format!("{PROLOGUE}; {code}")]);
    command
}
