use crate::{Content, Image, Json, Output, ToolError, Wait};

/// What a tool or a middleware answers, when it does not fail.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Reply {
    /// The call is complete.
    Output(Output),
    /// The call waits.
    Wait(Wait),
    /// The tool is an agent that cannot go on yet, because a call further down waits. Middleware
    /// should pass this on.
    #[non_exhaustive]
    Suspended,
}

impl From<Output> for Reply {
    fn from(output: Output) -> Self {
        Self::Output(output)
    }
}

impl From<Wait> for Reply {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

/// What a [`#[tool]`](macro@crate::tool) function or a [closure](crate::tool_fn) may return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "not a tool's reply",
    note = "return text, a number, `serde_json::Value`, `Output`, `Wait`, `Reply`, or a `Result` of one",
    note = "for any other `Serialize` type, return `Output::json(&value)`"
)]
pub trait IntoReply {
    /// Converts the return value.
    fn into_reply(self) -> Result<Reply, ToolError>;
}

impl<T: IntoReply, E: Into<ToolError>> IntoReply for Result<T, E> {
    fn into_reply(self) -> Result<Reply, ToolError> {
        self.map_err(Into::into)?.into_reply()
    }
}

macro_rules! into_reply {
    ($($from:ty),* => $convert:expr) => {$(
        impl IntoReply for $from {
            fn into_reply(self) -> Result<Reply, ToolError> {
                let convert: fn($from) -> Reply = $convert;
                Ok(convert(self))
            }
        }
    )*};
}

into_reply!(Reply, Output, Wait => Into::into);
into_reply!(&'static str, String, Image, Content => |content| Output::new(content).into());
into_reply!(() => |()| Output::new("Done.").into());
into_reply!(
    Json, serde_json::Value, bool, i32, i64, u32, u64, usize, f32, f64
    => |value| Output::new(Content::Json(Into::<Json>::into(value))).into()
);
