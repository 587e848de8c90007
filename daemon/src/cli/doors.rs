//! `mcp` and `publish`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::options::{Format, LockOptions, SessionOptions, url};
use super::{output, remotes, summary, terminal};
use crate::doors::{mcp, site};
use crate::error::Result;
use crate::home::Context;
use crate::ops::shipping;
use crate::text::count;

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
    pub fn run(self, cx: &Context) -> Result<()> {
        let ship_to = self.options.ship_to()?;
        let shipping_cx = cx.clone();
        let on_end = move |report| {
            summary::say(&report);
            let Some(url) = &ship_to else { return };
            // A bucket's runtime cannot start on a thread of the server's.
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    shipping::ship_after_session(&shipping_cx, url).inspect(remotes::say_shipped)
                });
            });
        };
        let door = mcp::Door::new(cx.clone(), self.options.options()?, self.uses, on_end)?;
        let Some(address) = self.http else { return mcp::serve_stdio(door) };
        mcp::serve_http(door, address, |listening| {
            let place = listening.token_place;
            terminal::say(format_args!("lockmount: serving MCP; the bearer token is in {place}"));
            // Nobody may be listening, and the server must not depend on that.
            let _ = output::line(listening.url);
        })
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
    pub fn run(self, cx: &Context) -> Result<()> {
        let request = site::Publish {
            selection: self.options.selection(),
            harness: self.options.harness,
            folder: self.folder,
            url: url(self.url.as_deref())?,
            plugin: self.name,
        };
        let entries = site::publish(cx, &request)?;
        terminal::say(format_args!(
            "published {} in {}; their use is not recorded",
            count(entries.len(), "skill"),
            request.folder.display()
        ));
        if request.url.is_none() {
            terminal::hint("with --url, it is also a marketplace for Claude Code");
        }
        if self.format.json {
            output::json(&entries)?;
        }
        Ok(())
    }
}
