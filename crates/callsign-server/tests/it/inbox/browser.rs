//! Enough of a browser to keep cookies and fill in forms.

use std::collections::BTreeMap;

use callsign_server::Role;
use reqwest::header::{COOKIE, HeaderMap, LOCATION, SET_COOKIE};
use reqwest::{Method, RequestBuilder};

use crate::support::{TOKEN, TestServer, http};

#[derive(Clone)]
pub(crate) struct Browser {
    url: String,
    pub(crate) cookies: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) html: String,
}

impl Page {
    pub(crate) fn location(&self) -> &str {
        self.headers
            .get(LOCATION)
            .unwrap_or_else(|| panic!("no redirect: {self:?}"))
            .to_str()
            .unwrap()
    }

    /// The text between `start` and the next quotation mark.
    pub(crate) fn after(&self, start: &str) -> String {
        let (_, rest) =
            self.html.split_once(start).unwrap_or_else(|| panic!("no {start}: {self:?}"));
        rest.split('"').next().unwrap().replace("&amp;", "&")
    }

    pub(crate) fn field(&self, name: &str) -> String {
        self.after(&format!(r#"name="{name}" value=""#))
    }

    pub(crate) fn has(&self, text: impl ToString) -> bool {
        self.html.contains(&text.to_string())
    }

    #[track_caller]
    pub(crate) fn expect(&self, status: u16, texts: &[&str]) {
        assert_eq!(self.status, status, "{self:?}");
        for text in texts {
            assert!(self.has(text), "no {text:?} in {}", self.html);
        }
    }
}

impl Browser {
    pub(crate) fn new(server: &TestServer) -> Self {
        Self { url: server.url.clone(), cookies: BTreeMap::new() }
    }

    pub(crate) async fn with_token(server: &TestServer, token: &str) -> Self {
        let mut browser = Self::new(server);
        assert_eq!(browser.post("/sign-in", &[("token", token)]).await.location(), "/inbox");
        browser
    }

    pub(crate) async fn admin(server: &TestServer) -> Self {
        Self::with_token(server, TOKEN).await
    }

    pub(crate) async fn user(server: &TestServer, user: &str, tenant: &str, role: Role) -> Self {
        Self::with_token(server, &server.user(user, tenant, role).await.token).await
    }

    pub(crate) fn request(&self, method: Method, address: &str) -> RequestBuilder {
        let path = address.strip_prefix(&self.url).unwrap_or(address);
        let cookies: Vec<_> =
            self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        http().request(method, format!("{}{path}", self.url)).header(COOKIE, cookies.join("; "))
    }

    pub(crate) async fn send(&mut self, request: RequestBuilder) -> Page {
        let response = request.send().await.unwrap();
        for line in response.headers().get_all(SET_COOKIE) {
            let (name, value) =
                line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.to_owned(), value.to_owned());
        }
        self.cookies.retain(|_, value| !value.is_empty());
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Page { status, headers, html: response.text().await.unwrap() }
    }

    pub(crate) async fn get(&mut self, address: impl AsRef<str>) -> Page {
        self.send(self.request(Method::GET, address.as_ref())).await
    }

    pub(crate) async fn post(&mut self, address: &str, fields: &[(&str, &str)]) -> Page {
        self.send(self.request(Method::POST, address).form(fields)).await
    }

    /// Posts a form with this session's CSRF token.
    pub(crate) async fn submit(&mut self, address: &str, fields: &[(&str, &str)]) -> Page {
        let csrf = self.get("/inbox/grants").await.field("csrf");
        self.post(address, &[fields, &[("csrf", &csrf)]].concat()).await
    }

    /// Answers the wait that the call has in this record.
    pub(crate) async fn answer(
        &mut self,
        call: &callsign::CallRecord,
        fields: &[(&str, &str)],
    ) -> Page {
        let wait = call.waiting().map(|wait| wait.id().to_string());
        let wait: Vec<_> = wait.iter().map(|wait| ("wait", wait.as_str())).collect();
        self.submit(&format!("/inbox/calls/{}", call.id()), &[fields, &wait].concat()).await
    }
}
