use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{AnyTool, Call, IntoReply, Reply, Tool, ToolDefinition, ToolError};

/// Makes a tool of a closure. Its arguments are the fields of `A`.
///
/// ```
/// use callsign::{Call, schemars::JsonSchema, tool_fn};
///
/// #[derive(serde::Deserialize, JsonSchema)]
/// struct Greet {
///     name: String,
/// }
///
/// let greeting = "Hello";
/// let greet = tool_fn("greet", "Greets someone.", move |_: Call, Greet { name }| async move {
///     format!("{greeting}, {name}!")
/// });
/// ```
pub fn tool_fn<A, F, R>(
    name: impl AsRef<str>,
    description: impl Into<String>,
    function: F,
) -> AnyTool
where
    A: DeserializeOwned + JsonSchema + 'static,
    F: Fn(Call, A) -> R + Send + Sync + 'static,
    R: Future<Output: IntoReply> + Send,
{
    AnyTool::new(Function {
        definition: ToolDefinition::of::<A>(name, description),
        function,
        takes: PhantomData,
    })
}

struct Function<A, F> {
    definition: ToolDefinition,
    function: F,
    takes: PhantomData<fn(A)>,
}

impl<A, F, R> Tool for Function<A, F>
where
    A: DeserializeOwned + 'static,
    F: Fn(Call, A) -> R + Send + Sync + 'static,
    R: Future<Output: IntoReply> + Send,
{
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, call: Call) -> Result<Reply, ToolError> {
        let running = {
            let arguments = call.read_arguments()?;
            (self.function)(call, arguments)
        };
        running.await.into_reply()
    }
}
