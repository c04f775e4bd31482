//! The Rust text of one wrapper. It only forwards its arguments: the methods themselves are in src/.

use crate::header::Parameter;

pub struct Wrapper<'a> {
    /// The call, less `MPI_` and any `_c`.
    pub base: &'a str,
    pub name: String,
    pub twin: Option<String>,
    pub parameters: Vec<Parameter>,
}

impl Wrapper<'_> {
    pub fn write(&self, method: &str) -> String {
        let Self { base, name, parameters, .. } = self;
        let (all, (shape, reason)) = (arguments(parameters), self.reason());
        let (mut first, mut is_ours) = (String::new(), "method::is_on_worker()");
        let mut body = "method::offloaded(call, stock)".to_owned();
        match (method, self.twin_call()) {
            ("twin", Some(twin)) => {
                let turn = if name == "Send" {
                    format!("method::pace(call, {})", self.send_details())
                } else {
                    "None".to_owned()
                };
                body = format!("method::twin(call, {turn}, {twin})");
                // MPICH 4.0 gives a twin that receives from nobody a wrong status.
                if let Some(status) = self.last_if("MPI_Status") {
                    let is_void =
                        self.named(&["source"]).map(|source| source + " == raw::proc_null() || ").unwrap_or_default();
                    let is_over = format!("{is_void}method::is_refused({status}.cast())");
                    body = format!("if {is_over} {{ method::at_once(stock) }} else {{ {body} }}");
                }
            }
            ("collective", Some(twin)) => {
                is_ours = "method::is_on_worker() || method::wants_twins()";
                first = format!("if method::wants_twins() {{ return method::any_twin(&reason(), {twin}); }}");
            }
            ("twin" | "collective" | "offloaded", _) => {}
            ("own", _) => body = format!("{}(call, stock, {all})", base.to_lowercase()),
            ("spun", _) => {
                let found = self.named(&["flag", "outcount"]).expect("a test has a flag or a count");
                body = format!("method::spun(call, stock, {found}.cast())");
            }
            ("started", _) => body = "method::at_once(stock)".to_owned(),
            _ => panic!("calls.txt has an unknown method, [{method}]"),
        }
        if let ("started" | "offloaded", Some(request)) = (method, self.last_if("MPI_Request")) {
            body = format!("requests::note({body}, {request}.cast(), requests::Shape::{shape}, call)");
        }
        let signature = parameters.iter().map(|each| format!("r#{}: {}, ", each.name, rust_type(each)));
        let forwarded = String::from_iter(parameters.iter().map(|each| format!("r#{}, ", each.name)));
        // Both branches are jumps that leave the arguments where they are, so other callers pay for one test.
        format!(
            "#[unsafe(no_mangle)]
unsafe extern \"C\" fn MPI_{name}({signature}) -> c_int {{
    #[inline(never)]
    unsafe extern \"C\" fn ours({signature}) -> c_int {{
        let stock = move || ffi::PMPI_{name}({all});
        let reason = move || {reason};
        {first}
        method::route(stock, reason, move |call| {body})
    }}
    if {is_ours} {{ ours({forwarded}) }} else {{ ffi::PMPI_{name}({all}) }}
}}
",
            signature = String::from_iter(signature),
        )
    }

    /// What the methods take to use the twin: the communicator, the status, and a closure that starts it.
    fn twin_call(&self) -> Option<String> {
        let twin = self.twin.as_ref()?;
        let status = self.last_if("MPI_Status");
        let rest = arguments(&self.parameters[..self.parameters.len() - usize::from(status.is_some())]);
        let status = status.map_or("raw::status_ignore()".to_owned(), |status| format!("{status}.cast()"));
        let comm = self.handle("MPI_Comm").map_or("None".to_owned(), |comm| format!("Some({comm})"));
        Some(format!("{comm}, {status}, move |request| ffi::PMPI_{twin}({rest} request.cast())"))
    }

    /// A send's count, datatype, peer and communicator.
    fn send_details(&self) -> String {
        [1, 2, 3, 5].map(|place| format!("r#{}", self.parameters[place].name)).join(", ")
    }

    /// The shape of the call's details, and its reason.
    fn reason(&self) -> (&str, String) {
        let call = format!("\"MPI_{}\"", self.name);
        let envelope = self.named(&["dest", "source"]).zip(self.named(&["tag", "sendtag"]));
        match (envelope, self.handle("MPI_Comm"), self.handle("MPI_Win"), self.handle("MPI_File")) {
            (Some((peer, tag)), Some(comm), ..) => ("WithPeer", format!("reason!({call}, {peer}, {tag}, {comm})")),
            (_, Some(comm), ..) => ("OnComm", format!("reason!({call}, {comm})")),
            (.., Some(window), _) => {
                let peer =
                    self.named(&["rank", "target_rank"]).map_or("None".to_owned(), |peer| format!("Some({peer})"));
                ("Other", format!("on_object!({call}, \"window\", {window}.0, {peer})"))
            }
            (.., Some(file)) => ("Other", format!("on_object!({call}, \"file\", {file}, None)")),
            _ => ("Other", format!("reason!({call})")),
        }
    }

    fn named(&self, names: &[&str]) -> Option<String> {
        self.find(|each| names.contains(&&*each.name))
    }

    fn handle(&self, base: &str) -> Option<String> {
        self.find(|each| each.base == base && !each.is_pointer)
    }

    fn find(&self, wanted: impl Fn(&Parameter) -> bool) -> Option<String> {
        self.parameters.iter().find(|each| wanted(each)).map(|each| format!("r#{}", each.name))
    }

    fn last_if(&self, base: &str) -> Option<String> {
        self.parameters.last().filter(|last| last.base == base).map(|last| format!("r#{}", last.name))
    }
}

fn arguments(parameters: &[Parameter]) -> String {
    let argument = |each: &Parameter| match each.is_pointer && !is_function(each) {
        true => format!("r#{}.cast(), ", each.name),
        false => format!("r#{}, ", each.name),
    };
    parameters.iter().map(argument).collect()
}

fn is_function(parameter: &Parameter) -> bool {
    parameter.base.ends_with("_function")
}

fn rust_type(parameter: &Parameter) -> String {
    match &*parameter.base {
        _ if parameter.is_pointer && !is_function(parameter) => "*mut c_void".to_owned(),
        "int" => "c_int".to_owned(),
        base => format!("ffi::{base}"),
    }
}
