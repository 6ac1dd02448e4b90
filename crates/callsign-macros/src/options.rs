//! What goes between the parentheses of `#[tool(…)]`.

use proc_macro2::TokenStream;
use syn::LitStr;
use syn::parse::{Parse, ParseStream, Parser};

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) read_only: bool,
    pub(crate) idempotent: bool,
    pub(crate) credential: Option<String>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            let text = || meta.value()?.parse::<LitStr>().map(|literal| Some(literal.value()));
            match meta.path.get_ident().map(ToString::to_string).as_deref() {
                Some("name") => options.name = text()?,
                Some("credential") => options.credential = text()?,
                Some("read_only") => options.read_only = true,
                Some("idempotent") => options.idempotent = true,
                _ => return Err(meta.error(
                    "expected `name = \"…\"`, `read_only`, `idempotent` or `credential = \"…\"`",
                )),
            }
            Ok(())
        });
        parser.parse2(input.parse::<TokenStream>()?)?;
        Ok(options)
    }
}
