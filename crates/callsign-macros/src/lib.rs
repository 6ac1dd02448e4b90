//! The `#[tool]` attribute of Callsign. Use it through the `callsign` crate.

mod options;
mod signature;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{ItemFn, parse_macro_input};

use crate::options::Options;
use crate::signature::{Parameter, description, parameters};

/// Makes a tool of an `async fn`.
///
/// The function's name is the tool's, its doc comment the description, and its parameters the
/// arguments, which must be `Deserialize + JsonSchema`. A doc comment or a `#[serde(…)]` or
/// `#[schemars(…)]` attribute on a parameter goes into the schema. A parameter of type `Call` is
/// not an argument: it gets the call itself.
///
/// The function is replaced by one of the same name that takes nothing and gives the tool.
///
/// | option | meaning |
/// |---|---|
/// | `name = "…"` | another name for the tool |
/// | `read_only` | it changes nothing |
/// | `idempotent` | running one call twice is as good as once |
/// | `credential = "…"` | it needs the user's credential for this audience |
#[proc_macro_attribute]
pub fn tool(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (options, function) =
        (parse_macro_input!(options as Options), parse_macro_input!(item as ItemFn));
    expand(&options, function).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(options: &Options, mut function: ItemFn) -> syn::Result<TokenStream> {
    let description = description(&function)?;
    let parameters = parameters(&mut function)?;
    let (vis, ident) = (
        std::mem::replace(&mut function.vis, syn::Visibility::Inherited),
        function.sig.ident.clone(),
    );
    let docs: Vec<_> =
        function.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
    let name = options.name.clone().unwrap_or_else(|| ident.unraw().to_string());

    let fields = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::Argument { attributes, name, ty } => Some(quote!(#(#attributes)* #name: #ty)),
        Parameter::Call => None,
    });
    let values = parameters.iter().map(|parameter| match parameter {
        Parameter::Argument { name, .. } => quote!(_arguments.#name),
        Parameter::Call => quote!(_call),
    });
    // An error about the return type points at it, and not at the attribute.
    let reply = quote_spanned!(function.sig.output.span()=> ::callsign::IntoReply::into_reply);
    let (read_only, idempotent) = (options.read_only, options.idempotent);
    let credential = options.credential.iter();

    Ok(quote! {
        #(#docs)*
        #vis fn #ident() -> ::callsign::AnyTool {
            #function

            #[derive(::callsign::internal::serde::Deserialize, ::callsign::schemars::JsonSchema)]
            #[serde(crate = "::callsign::internal::serde", deny_unknown_fields)]
            #[schemars(crate = "::callsign::schemars")]
            struct __Arguments { #(#fields),* }

            ::callsign::tool_fn(#name, #description, |_call: ::callsign::Call, _arguments: __Arguments| async move {
                #reply(#ident(#(#values),*).await)
            })
            .map_definition(|definition| {
                definition.with_read_only(#read_only).with_idempotent(#idempotent) #(.with_credential(#credential))*
            })
        }
    })
}
