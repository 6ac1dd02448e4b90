//! The backend behind `--server URL`.

use crate::app::App;
use crate::backend::{Backend, Local};
use crate::error::{Error, Result};

/// The backend of the server at `url`.
pub(crate) fn connect<'a>(_app: &'a App, _url: &str) -> Result<impl Backend + use<'a>> {
    Err::<Local<'a>, _>(Error::usage("this build cannot work through a server"))
}
