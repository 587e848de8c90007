//! `mcp` and `publish`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use lockmount_store::SkillName;

use super::fleet::{ship_now, url};
use super::lock::{LockOptions, SessionOptions};
use super::output::{self, Format};
use super::summary;
use crate::doors::{mcp, site};
use crate::home::Home;
use crate::session::{Delivery, warn_of_modes};
use crate::terminal::{self, count, escape};

#[derive(clap::Args)]
pub struct Mcp {
    #[command(flatten)]
    options: SessionOptions,
    /// Serve streamable HTTP at this port of loopback, or at HOST:PORT, and not standard I/O
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "8737", value_parser = address, conflicts_with = "session")]
    http: Option<SocketAddr>,
    /// Also offer the tool `skills_uses`, with this home's figures for the lock's skills
    #[arg(long)]
    uses: bool,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let by_port = text.parse::<u16>().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    by_port.or_else(|| text.to_socket_addrs().ok()?.next()).ok_or("give a port, or HOST:PORT")
}

impl Mcp {
    pub fn run(mut self, home: &Home) -> Result<()> {
        ensure!(
            self.options
                .lock
                .harness
                .replace(mcp::PROFILE.into())
                .is_none_or(|it| it == mcp::PROFILE),
            "`mcp` serves every harness alike; leave --harness out"
        );
        let (destination, own) = (self.options.destination()?, home.clone());
        let door = mcp::Door {
            home: home.clone(),
            resolve: Box::new(move |home| self.options.clone().session(home, Delivery::Direct)),
            // On a thread of its own, since a bucket's runtime cannot start inside the server's.
            at_end: Box::new(move |ended| {
                summary::at_end(ended, false);
                std::thread::scope(|scope| {
                    _ = scope.spawn(|| ship_now(&own, destination.as_ref(), false))
                });
            }),
            has_uses: self.uses,
        };
        match self.http {
            Some(address) => mcp::serve_http(door, address, |url| _ = output::print(url)),
            None => mcp::serve_stdio(door),
        }
    }
}

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    options: LockOptions,
    /// The https:// URL at which the folder will be served, which Claude Code's marketplace needs
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// The name of that marketplace, and of its one plugin
    #[arg(long, default_value = "skills", requires = "url")]
    name: String,
    #[command(flatten)]
    format: Format,
    /// It is made if it is missing, and its other files stay
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Publish {
    pub fn run(mut self, home: &Home) -> Result<()> {
        let is_secure = self.url.as_ref().is_none_or(|it| it.starts_with("https://"));
        ensure!(
            is_secure,
            "--url must begin with https://, since Claude Code fetches a plugin only by https"
        );
        let base = self.url.as_deref().map(url).transpose()?;
        let is_plain = self.name.is_ascii() && SkillName::try_from(self.name.clone()).is_ok();
        ensure!(is_plain, "--name is made of small letters and digits, with single hyphens");
        // Never the user's own skills by default, since a site may be public.
        ensure!(self.options.names_skills(), "say what to publish, with --lock, --set or --skills");
        self.options.harness.get_or_insert("site".into());
        let session = self.options.resolve(home, Delivery::Published, None)?;
        warn_of_modes(&session.admitted.skills);
        let entries = site::publish(&session, &self.folder, base.as_ref(), &self.name)?;
        terminal::say(escape(format_args!(
            "published {} in {}; their use is not recorded",
            count(entries.len(), "skill"),
            self.folder.display()
        )));
        if base.is_none() {
            terminal::hint("with --url, it is also a marketplace for Claude Code");
        }
        if self.format.json { output::json(&entries) } else { Ok(()) }
    }
}
