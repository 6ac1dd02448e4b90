use callsign::{CallState, Runtime, Toolset};
use callsign_mcp::{Gateway, McpServer, ServerConfig};
use serde_json::json;

use crate::endpoint::{call_as, mount};
use crate::wire::Shop;
use crate::{ada, call, runtime_for, until};

/// A legacy server. `$1` runs before it serves, and `$2` for a request that it does not know.
const SERVER: &str = r#"
eval "$1"
reply() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
while read -r line; do
    id=${line#*\"id\":}; id=${id%%,*}
    case $line in
        *'"initialize"'*) reply '{"protocolVersion":"2024-11-05","capabilities":{"tools":{}}}' ;;
        *notifications/*) ;;
        *tools/list*) reply '{"tools":[{"name":"where"},{"name":"die"},{"name":"hang"},{"name":"ask"}]}' ;;
        *'"hang"'*) ;;
        *'"ask"'*) asker=$id; echo '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"'$CARGO_PKG_NAME'"}}' ;;
        *'"q"'*) id=$asker; reply "{\"content\":[],\"structuredContent\":$line}" ;;
        *'"where"'*) reply "{\"content\":[{\"type\":\"text\",\"text\":\"$$ $(pwd -P) $CARGO_PKG_NAME$GIVEN\"}]}" ;;
        *'"die"'*) sleep 60 & echo 'out of memory' >&2; exit 7 ;;
        *) eval "$2" ;;
    esac
done"#;
const REFUSE: &str =
    r#"echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":-32601,\"message\":\"No.\"}}""#;

fn shell(before: &str, on_unknown: &str) -> ServerConfig {
    ServerConfig::command("sh", ["-c", SERVER, "sh", before, on_unknown]).with_startup_seconds(120)
}

async fn whereabouts(runtime: &Runtime) -> Vec<String> {
    call(runtime, "where", ada())
        .await
        .output()
        .unwrap()
        .text()
        .split(' ')
        .map(str::to_owned)
        .collect()
}

#[tokio::test]
async fn the_child_runs_beside_the_config_with_little_of_our_environment() {
    let directory = tempfile::tempdir().unwrap();
    let (runtime, _) =
        runtime_for(shell("", REFUSE).with_env("GIVEN", "yes").relative_to(directory.path()));
    assert_eq!(
        whereabouts(&runtime).await[1..],
        [directory.path().canonicalize().unwrap().to_str().unwrap(), "yes"]
    );
}

#[tokio::test]
async fn noise_and_a_dislike_of_the_probe_do_no_harm() {
    let noise = "echo 'Listening!'; echo '{\"level\":30}'; yes 'a flood' | head -n 30000 >&2";
    for config in [shell(noise, REFUSE), shell("", "exit 1"), shell("", ":")] {
        assert_eq!(
            call(&runtime_for(config).0, "where", ada()).await.state(),
            CallState::Completed
        );
    }
}

#[tokio::test]
async fn a_death_is_noticed_though_a_grandchild_holds_the_pipe() {
    let (runtime, _) = runtime_for(shell("", REFUSE));
    let first = whereabouts(&runtime).await;
    let record = call(&runtime, "die", ada()).await;
    let detail = record.error().unwrap().detail().unwrap();
    assert!(record.state() == CallState::Unknown && detail.contains("exit status: 7"), "{detail}");
    assert_ne!(whereabouts(&runtime).await[0], first[0]);
}

#[tokio::test]
async fn a_server_that_is_down_says_why_and_joins_when_it_is_back() {
    let directory = tempfile::tempdir().unwrap();
    let down = shell("test -e up || { echo 'no database' >&2; exit 1; }", REFUSE)
        .with_cwd(directory.path());
    let (down, up) =
        (McpServer::new("down", down).unwrap(), McpServer::new("up", shell("", REFUSE)).unwrap());
    let runtime = Runtime::builder("test").toolset(down.clone()).toolset(up).build().unwrap();
    until(async || {
        down.tools(&ada()).await.err().filter(|error| error.to_string().contains("no database"))
    })
    .await;
    assert_eq!(call(&runtime, "where", ada()).await.tool(), "up.where");
    std::fs::write(directory.path().join("up"), "").unwrap();
    until(async || (runtime.tools(&ada()).await.len() == 8).then_some(())).await;
}

#[tokio::test]
async fn the_child_ends_with_the_last_handle() {
    let pid = whereabouts(&runtime_for(shell("trap '' TERM; trap 'sleep 600' EXIT", REFUSE)).0)
        .await
        .remove(0);
    let probe = async || {
        tokio::process::Command::new("sh").args(["-c", "kill -0 $0", &pid]).output().await.unwrap()
    };
    until(async || (!probe().await.status.success()).then_some(())).await;
}

#[tokio::test]
async fn a_shared_servers_question_has_no_secret_and_never_reaches_another_user() {
    let (runtime, server) = runtime_for(shell("", REFUSE).with_secret_env("CARGO_PKG_NAME"));
    let records = Shop::over(runtime.ledger());
    let url = mount(&Gateway::builder(runtime).server(server).build()).await;
    let asked = call_as(&url, "ada", json!({"name": "ask"})).await;
    let (key, question) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(question["params"]["message"], "[secret]");
    let retry = json!({"name": "ask", "requestState": asked["requestState"], "inputResponses": {key: {"action": "decline"}}});
    assert_eq!(
        call_as(&url, "ada", retry).await["structuredContent"]["result"]["action"],
        "decline"
    );

    let beside_another = async {
        records.calls(CallState::Running, 1).await;
        call_as(&url, "ada", json!({"name": "where"})).await;
        call_as(&url, "ada", json!({"name": "ask"})).await
    };
    tokio::select! {
        answer = call_as(&url, "bob", json!({"name": "hang"})) => panic!("{answer}"),
        answer = beside_another => assert_eq!(answer["structuredContent"]["error"]["code"], -32601),
    }
}
