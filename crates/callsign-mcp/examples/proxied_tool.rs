//! An MCP client calls a tool through a gateway, and the ledger finds the call by the id that the
//! client's model gave it.

use callsign::ledger::CallQuery;
use callsign::{BoxError, Context, Principal, Runtime, Secret, tool};
use callsign_mcp::{Gateway, McpServer, ServerConfig};
use serde_json::json;

/// Looks a word up.
#[tool]
async fn lookup(q: String) -> String {
    format!("{q}: the 24th letter")
}

/// Serves a gateway on a free port, and gives its URL and token.
async fn serve(gateway: Gateway) -> Result<(String, Secret), BoxError> {
    let server = gateway.listen("127.0.0.1:0".parse()?).await?;
    let reach = (server.url(), server.token().clone());
    tokio::spawn(server.serve(Context::new().with_principal(Principal::new("ada"))));
    Ok(reach)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    // Any MCP server would do. This one is in the same process so that nothing need be installed.
    let dictionary = Runtime::builder("dictionary").tool(lookup()).build()?;
    let (url, token) = serve(Gateway::builder(dictionary).build()).await?;

    let words = McpServer::new("words", ServerConfig::url(url).with_credential("words"))?;
    let secrets = Context::new().with_secret("words", token);
    let proxy = Runtime::builder("proxy").toolset(words.clone()).context(secrets).build()?;
    let (url, token) = serve(Gateway::builder(proxy.clone()).server(words).build()).await?;

    // All that the client adds to an ordinary request is `callsign/call`.
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "callsign/call": {"provider_call_id": "call-1"},
    });
    let params = json!({"name": "lookup", "arguments": {"q": "x"}, "_meta": meta});
    let request =
        reqwest::Client::builder().no_proxy().build()?.post(url).bearer_auth(token.expose());
    let request = request
        .header("MCP-Protocol-Version", "2026-07-28")
        .header("Mcp-Method", "tools/call")
        .header("Mcp-Name", "lookup")
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
    assert!(request.send().await?.text().await?.contains("the 24th letter"));

    let calls = proxy.ledger().calls(CallQuery::new().provider_call_id("call-1")).await?;
    let call = calls.first().ok_or("the call was not recorded")?;
    assert_eq!((call.tool(), call.raw_arguments()), ("words.lookup", r#"{"q":"x"}"#));
    println!(
        "call-1 is {}: {} {} is {}",
        call.id(),
        call.tool(),
        call.raw_arguments(),
        call.state()
    );
    Ok(())
}
