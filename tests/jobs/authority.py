"""A certificate authority in a test's folder, on the openssl command."""

AUTHORITY = ["basicConstraints=critical,CA:true", "keyUsage=keyCertSign,cRLSign"]


class Authority:
    """For a JobTest. NAME has NAME.pem and NAME.key, and a party trusts trusted.pem."""

    def openssl(self, words):
        self.run_command(["openssl", *words.split()])

    def issue(self, name, issuer, *extensions, common_name=None):
        self.write("bare.cnf", "[req]\ndistinguished_name=none\n[none]\n")
        words = "req -x509 -config bare.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        words += f" -subj /CN={common_name or name} -keyout {name}.key -out {name}.pem"
        words += f" -CA {issuer}.pem -CAkey {issuer}.key" if issuer else ""
        self.openssl(words + "".join(f" -addext {extension}" for extension in extensions))

    def make_list(self, issuer, *revoked, dates="-crldays 1"):
        self.write("index", "")
        self.write("ca.cnf", "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\n")
        signer = f"ca -config ca.cnf -cert {issuer}.pem -keyfile {issuer}.key"
        for name in revoked:
            self.openssl(f"{signer} -revoke {name}.pem")
        self.openssl(f"{signer} -gencrl {dates} -out list.pem")
        return "list"

    def trust(self, *names):
        self.write("trusted.pem", "".join((self.folder / f"{n}.pem").read_text() for n in names))
