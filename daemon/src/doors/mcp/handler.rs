//! Translates between `rmcp` and a client's session.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use lockmount_accesslog::Trigger;
use lockmount_skill::SKILL_FILE;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
    GetPromptRequestParams, GetPromptResponse, GetPromptResult, GetSkillRequestParams,
    GetSkillResult, Implementation, InitializeRequestParams, InitializeResult, JsonObject,
    ListPromptsResult, ListResourcesResult, ListSkillsResult, ListToolsResult, MetaObject,
    PaginatedRequestParams, Prompt, PromptArgument, PromptMessage, ProtocolVersion,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, Resource,
    ResourceContents, Role, ServerCapabilities, ServerConfig, Skill, SkillFrontmatter,
    SkillResource, SkillResources,
};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;

use super::client::{Client, Refusal, fits, place, uri};
use super::tools;
use crate::doors::Shown;

type Result<T> = std::result::Result<T, ErrorData>;
type Context = rmcp::service::RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Admit = dyn Fn() -> crate::error::Result<Arc<Client>> + Send + Sync;

const PAGE: usize = 100;
const ARGUMENTS: &str = "arguments";
const PLACEHOLDER: &str = "$ARGUMENTS";
const MARKDOWN: &str = "text/markdown";

pub struct Handler {
    client: OnceLock<Arc<Client>>,
    /// Over HTTP, what starts the client's session once it has said `initialize`.
    admit: Option<Arc<Admit>>,
}

impl From<Refusal> for ErrorData {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Absent(why) => Self::invalid_params(why, None),
            Refusal::Failed(why) => Self::internal_error(why, None),
        }
    }
}

fn failed(error: impl Into<crate::error::Error>) -> ErrorData {
    ErrorData::internal_error(error.into().to_string(), None)
}

fn unknown() -> ErrorData {
    ErrorData::invalid_params("That is not the URI of a skill of this session.", None)
}

impl Handler {
    pub fn of(client: Arc<Client>) -> Self {
        Self { client: client.into(), admit: None }
    }

    pub fn waiting(admit: Arc<Admit>) -> Self {
        Self { client: OnceLock::new(), admit: Some(admit) }
    }

    fn client(&self) -> Result<&Client> {
        self.client
            .get()
            .map(|it| &**it)
            .ok_or_else(|| ErrorData::invalid_request("Begin with `initialize`.", None))
    }

    /// For a request that a host does not make unless it means to use the skills.
    fn in_use(&self) -> Result<&Client> {
        self.client().inspect(|it| it.note_use())
    }

    /// The cursor is the last name, so a revocation between two pages makes no other go missing.
    fn page(&self, page: Page, takes: fn(&Shown) -> bool) -> Result<(Vec<Shown>, Option<String>)> {
        let after = page.and_then(|it| it.cursor).unwrap_or_default();
        let mut skills = Vec::from_iter(
            self.client()?.skills()?.into_iter().filter(|it| it.name > after && takes(it)),
        );
        let next = (skills.len() > PAGE).then(|| skills[PAGE - 1].name.clone());
        skills.truncate(PAGE);
        Ok((skills, next))
    }

    fn entries(&self, skills: &[Shown]) -> Result<Vec<Skill>> {
        let client = self.client()?;
        let (lock, store) =
            (client.lock()?, client.door.cx.home.store_for_decisions().map_err(failed)?);
        let entry = |Shown { name, fields, files }: &Shown| {
            let (mut frontmatter, mut typed) =
                (SkillFrontmatter::new(name, &fields.description), fields.typed());
            typed.shift_remove("name");
            // Hosts compare it with the file's, white space and all.
            frontmatter.description = typed
                .shift_remove("description")
                .and_then(|it| Some(it.as_str()?.into()))
                .unwrap_or(frontmatter.description);
            frontmatter.extra = typed;
            let files = files.iter().map(|file| {
                SkillResource::new(uri(name, &file.path), file.sha256.to_string(), file.size)
            });
            let locked =
                lock.skills().iter().find(|it| it.name.as_str() == name).ok_or_else(unknown)?;
            let attestations =
                store.attestations(&locked.digest, &locked.origin).map_err(failed)?;
            let version = json!({"digest": locked.digest, "origin": locked.origin, "label": locked.label, "attestations": attestations});
            let meta = MetaObject(JsonObject::from_iter([("lockmount/version".into(), version)]));
            Ok(Skill::new(
                uri(name, SKILL_FILE),
                frontmatter,
                SkillResources::Files(files.collect()),
            )
            .with_meta(meta))
        };
        skills.iter().map(entry).collect()
    }
}

/// Nothing may be cached, since a revocation must hold at once.
macro_rules! listing {
    ($kind:ident, $items:expr, $next:expr) => {{
        let mut listing = $kind::with_all_items($items);
        (listing.next_cursor, listing.ttl_ms, listing.cache_scope) =
            ($next, Some(0), Some(CacheScope::Private));
        Ok(listing)
    }};
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_prompts()
            .enable_resources()
            .enable_skills()
            .build();
        let mut info = ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("lockmount", env!("CARGO_PKG_VERSION")));
        info.instructions = self.client.get().map(|it| it.instructions.clone());
        info
    }

    /// From 2026-07-28 on, requests over HTTP do not say which client they are from.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(match self.admit {
            Some(_) => ProtocolVersion::known_up_to(&ProtocolVersion::LATEST_WITH_INITIALIZE),
            None => ProtocolVersion::KNOWN_VERSIONS,
        })
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult> {
        if let Some(admit) = self.admit.as_ref().filter(|_| self.client.get().is_none()) {
            let _ = self.client.set(tokio::task::block_in_place(|| admit()).map_err(failed)?);
        }
        context.peer.set_peer_info(request.clone());
        self.negotiate_initialize(&request)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn list_skills(&self, page: Page, _: Context) -> Result<ListSkillsResult> {
        let (skills, next) = self.page(page, |it| fits(&it.files) && !it.fields.is_manual())?;
        let entries = self.entries(&skills)?;
        self.in_use()?.note_listed(&skills);
        listing!(ListSkillsResult, entries, next)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn get_skill(
        &self,
        request: GetSkillRequestParams,
        _: Context,
    ) -> Result<GetSkillResult> {
        let (name, _) =
            place(&request.uri).filter(|(_, path)| path == SKILL_FILE).ok_or_else(unknown)?;
        let skill = Some(self.in_use()?.skill(&name)?).filter(|it| !it.fields.is_manual());
        let skill = self.entries(skill.as_slice())?.pop().ok_or_else(unknown)?;
        Ok(GetSkillResult::new(skill).with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn list_resources(&self, page: Page, _: Context) -> Result<ListResourcesResult> {
        let (skills, next) = self.page(page, |it| !it.fields.is_manual())?;
        let resource = |it: Shown| {
            Resource::new(uri(&it.name, SKILL_FILE), it.name)
                .with_description(it.fields.description)
                .with_mime_type(MARKDOWN)
        };
        listing!(ListResourcesResult, skills.into_iter().map(resource).collect(), next)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse> {
        let (name, path) = place(&request.uri).ok_or_else(unknown)?;
        let contents = match String::from_utf8(
            self.in_use()?.read(&name, &path, Trigger::Unknown, false)?.1,
        ) {
            Ok(text) if path.ends_with(".md") => {
                ResourceContents::text(text, request.uri).with_mime_type(MARKDOWN)
            }
            Ok(text) => ResourceContents::text(text, request.uri),
            Err(other) => {
                ResourceContents::blob(BASE64_STANDARD.encode(other.as_bytes()), request.uri)
                    .with_mime_type("application/octet-stream")
            }
        };
        Ok(ReadResourceResult::new(vec![contents])
            .with_ttl_ms(0)
            .with_cache_scope(CacheScope::Private)
            .into())
    }

    /// A prompt is how a person names a skill.
    #[tracing::instrument(level = "debug", skip_all)]
    async fn list_prompts(&self, page: Page, _: Context) -> Result<ListPromptsResult> {
        let (skills, next) = self.page(page, Shown::is_for_people)?;
        let arguments = || Some(vec![PromptArgument::new(ARGUMENTS).with_required(false)]);
        listing!(
            ListPromptsResult,
            skills
                .into_iter()
                .map(|it| Prompt::new(it.name, Some(it.fields.description), arguments()))
                .collect(),
            next
        )
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse> {
        let client = self.in_use()?;
        if !client.skill(&request.name)?.is_for_people() {
            return Err(ErrorData::invalid_params("Only the model can load that skill.", None));
        }
        let text = tools::instructions(client, &request.name, SKILL_FILE, Trigger::Person)?;
        let given = request
            .arguments
            .as_ref()
            .and_then(|it| it.get(ARGUMENTS)?.as_str())
            .unwrap_or_default();
        let text = match text.contains(PLACEHOLDER) || given.is_empty() {
            true => text.replace(PLACEHOLDER, given),
            false => format!("{text}\n\n{given}"),
        };
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).into())
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn list_tools(&self, _: Page, _: Context) -> Result<ListToolsResult> {
        listing!(ListToolsResult, tools::all(self.client()?.door.has_uses), None)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: Context,
    ) -> Result<CallToolResponse> {
        let (client, arguments) = (self.in_use()?, request.arguments.unwrap_or_default().into());
        let answer = tools::call(client, &request.name, &arguments)
            .ok_or_else(|| ErrorData::invalid_params("There is no such tool.", None))?;
        let with_news =
            |text| client.news().into_iter().chain([text]).map(ContentBlock::text).collect();
        Ok(match answer {
            Ok(text) => CallToolResult::success(with_news(text)),
            Err(Refusal::Absent(why) | Refusal::Failed(why)) => {
                CallToolResult::error(with_news(why))
            }
        }
        .into())
    }
}
